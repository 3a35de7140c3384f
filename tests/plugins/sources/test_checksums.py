import base64
import gzip

import pytest

from glance_core.errors import Conflict, Invalid, Unavailable
from glance_plugins.families import Published
from tests.support.origin import reply

A, B, LONG = "a" * 64, "b" * 64, "c" * 128


@pytest.fixture
def read(origin, latest):
    def read(listing, file, name="SUMS"):
        url = origin.serve(f"/d/{name}", listing if isinstance(listing, bytes) else listing.encode())
        return latest("checksums", url=url, file=file)

    return read


@pytest.mark.parametrize(
    ("listed", "file", "name", "version"),
    [
        pytest.param({"x-13.qcow2": A, "y-13.qcow2": B}, "x-13.qcow2", "x-13.qcow2", None, id="a name"),
        pytest.param({"x-1.9.img": B, "x-1.10.img": A}, "x-1.*.img", "x-1.10.img", "1.10", id="10 follows 9"),
        pytest.param({"x-v9.img": B, "x-v10.img": A}, "x-*.img", "x-v10.img", "10", id="after a v"),
        pytest.param(
            {"x-9-20260714.10.x86_64.img": A, "x-9-20260714.9.x86_64.img": B},
            "x-9-*",
            "x-9-20260714.10.x86_64.img",
            "20260714.10",
            id="the serial after a date",
        ),
        pytest.param({"Snapshot20260207.img": A}, "Snap*", "Snapshot20260207.img", "20260207", id="a glued date"),
        pytest.param({"x-2026-02-07.img": A}, "x-*", "x-2026-02-07.img", "2026-02-07", id="a date with dashes"),
        pytest.param(
            {"x-latest.img": A, "x-9.8-20260526.img": A, "x-9.9-20270101.img": B},
            "x-latest.img",
            "x-9.8-20260526.img",
            "20260526",
            id="the twin, not the newest",
        ),
        pytest.param(
            {"x-9-latest.img": A, "x-9-20260526.img": A}, "*.img", "x-9-20260526.img", "20260526", id="twin by pattern"
        ),
        pytest.param({"x-latest.img": A, "x-20260526.img": B}, "x-latest.img", "x-latest.img", None, id="no twin"),
        pytest.param({"x-latest.img": A, "x-3fa9c1.img": A}, "x-latest.img", "x-latest.img", None, id="a commit"),
        pytest.param({"/build/out/x.img": A}, "*.img", "x.img", None, id="the builder's folder"),
        pytest.param({"./2/x.img": A, "./1/x.img": B}, "*/x.img", "2/x.img", "2", id="folders"),
        pytest.param({"x[1].img": A, "x1.img": B}, "x[1].img", "x%5B1%5D.img", None, id="a name like a pattern"),
        pytest.param({"x#sums=y?z.img": A}, "*.img", "x%23sums%3Dy%3Fz.img", None, id="no fragment or query"),
        pytest.param({"http://u:p@other.invalid/x.img": A}, "*.img", "x.img", None, id="no other host"),
        pytest.param({"http:x.img": A}, "*.img", "http%3Ax.img", None, id="no scheme"),
    ],
)
def test_the_newest_build(origin, read, listed, file, name, version):
    found = read("".join(f"{digest}  {each}\n" for each, digest in listed.items()), file)

    assert found == Published(url=f"{origin.url}/d/{name}", algorithm="sha256", digest=A, version=version)


@pytest.mark.parametrize(
    ("line", "version"),
    [(f"{A}  x-20260526.img", "20260526"), (f"{A}  x-15.6.0-Build19.8.img", "15.6.0-Build19.8"), (A, None)],
)
def test_the_list_beside_a_link_may_name_only_the_build(origin, read, line, version):
    found = read(line, "x-latest.img", "x-latest.img.sha256")

    assert (found.url, found.digest, found.version) == (f"{origin.url}/d/x-latest.img", A, version)


@pytest.mark.parametrize(
    "listing",
    [
        f"\ufeff{A.upper()} *x-2.img\r\n\r\n",
        f"{A}  x-2.img\r\n".encode("utf-16"),
        f"# x-2.img: 7 bytes\nSHA256 (x-2.img) = {A}\nMD5 (x-2.img) = {A[:32]}\nBLAKE2b (x-2.img) = {LONG}",
        f"Our images\n\n  {A}\tC:\\out\\x-2.img  \n",
        f"{B}  x-3.img\n-----BEGIN PGP SIGNED MESSAGE-----\n\n{A}  x-2.img\n-----BEGIN PGP SIGNATURE-----\n",
    ],
)
def test_lists_as_people_save_them(origin, read, listing):
    assert read(listing, "x-*.img") == Published(
        url=f"{origin.url}/d/x-2.img", algorithm="sha256", digest=A, version="2"
    )


def test_sha512_is_preferred(read):
    found = read(f"{A}  x.img\n{LONG}  x.img\n", "x.img")

    assert (found.algorithm, found.digest) == ("sha512", LONG)


@pytest.mark.parametrize(
    ("listing", "file", "cause"),
    [
        (f"{A[:32]}  x.img", "x.img", "only md5 for 'x.img'. A source needs a list with sha256 or sha512"),
        (f"{A}  x-1.img\n{A[:40]}  x-2.img", "x-*", "only sha1 for 'x-2.img'"),
        (f"{A}  x.img\n{B}  x.img", "*", "conflicting sha256"),
        (f"{A}  x.img", "y.img", "no entry for 'y.img'"),
        (f"{A}  disk-1.img", "disc-*.img", "no entry that matches .* Did you mean 'disk-1.img'"),
        (f"{A}  ../x.img", "*/x.img", "not a path below"),
        ("<!DOCTYPE html><p>Log in", "*", "is a web page"),
        ("", "*", "holds no digests"),
        (bytes(range(256)), "*", "holds no digests"),
        pytest.param(b"\n" * (4 << 20 | 1), "*", "larger than 4 MiB", id="too large"),
    ],
)
def test_a_useless_list_is_refused_with_the_cause(read, listing, file, cause):
    with pytest.raises(Invalid, match=cause):
        read(listing, file)


def test_the_limit_counts_unpacked_bytes(origin, latest):
    packed = gzip.compress(b"\n" * (6 << 20))
    url = origin.serve("/SUMS", lambda handler: reply(handler, packed, headers={"Content-Encoding": "gzip"}))

    with pytest.raises(Invalid, match="larger than 4 MiB"):
        latest("checksums", url=url, file="*")


def test_credentials_reach_the_file_and_no_message(origin, latest):
    base = origin.url.replace("//", "//me:s3cret@")
    origin.serve("/SUMS", f"{A}  x.img".encode())

    found = latest("checksums", url=f"{base}/SUMS?token=s3cret", file="x.img")
    with pytest.raises(Unavailable, match=r"^The checksum list cannot be fetched. 127.0.0.1 answered 404 Not Found.$"):
        latest("checksums", url=f"{base}/GONE?token=s3cret", file="x.img")

    assert (found.url, "s3cret" in repr(found)) == (f"{base}/x.img", False)
    assert origin.seen[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fiel": "x"}, "no setting 'fiel'. Did you mean 'file'"),
        ({"file": None}, "needs the setting file"),
        ({"url": None}, "needs the setting url"),
        ({"file": ["s3cret"]}, "file must be a string"),
        ({"file": "x\ud800"}, "file must be a string"),
        ({"url": 7}, "url must be a string"),
        ({"file": "../x"}, "in the list's folder or below"),
        ({"file": "http://me:s3cret@127.0.0.1/x"}, "not a URL"),
        ({"url": "http://me:s3cret#1@127.0.0.1/SUMS"}, "no fragment"),
        ({"url": "http://me:s3cret@[/SUMS"}, "malformed"),
        ({"url": "file:///SUMS"}, "scheme 'file' is not allowed"),
        ({"url": "http://me:s3cret@other.invalid/SUMS"}, "host 'other.invalid' is not allowed"),
        ({"signature": "SUMS.gpg"}, "no keys to verify it with"),
    ],
)
def test_settings_are_checked_with_no_request(origin, sources, changes, cause):
    with pytest.raises(Invalid, match=cause) as refused:
        sources["checksums"].check({"url": f"{origin.url}/SUMS", "file": "x", **changes})

    assert ("s3cret" in str(refused.value), origin.seen) == (False, [])


@pytest.mark.parametrize("stop", [Conflict("stop"), Unavailable("stop")])
def test_the_checkpoints_error_comes_through(origin, sources, stop):
    def checkpoint():
        raise stop

    with pytest.raises(type(stop)) as stopped:
        sources["checksums"].latest({"url": origin.serve("/SUMS", b"text"), "file": "x"}, checkpoint)

    assert stopped.value is stop
