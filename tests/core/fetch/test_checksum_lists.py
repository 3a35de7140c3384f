import base64
import hashlib
from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glance_core.errors import Invalid
from glance_core.fetch.checksums import Digest, find_digest
from glance_core.fetch.fragments import Fragment, parse_fragment

MD5, SHA256, SHA512, B2 = (hashlib.new(name, b"disk").hexdigest() for name in ("md5", "sha256", "sha512", "blake2b"))
OTHER = "1" * 64
SIGNED = """-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA256

{}
-----BEGIN PGP SIGNATURE-----

iQIzBAEBCAAdFiEE
=abcd
-----END PGP SIGNATURE-----
"""


def found(text, name="a.img", list_name="SUMS"):
    return find_digest(text if isinstance(text, bytes) else text.encode(), f"/v1/{list_name}", [f"/v1/{name}"])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"{OTHER}  ba.img\n{OTHER}  a.img.xz\n{SHA256}  a.img\n", id="GNU"),
        pytest.param(f"{SHA256} *a.img", id="binary mode"),
        pytest.param(f"  {SHA256}\ta.img  \n\n", id="tab and stray spaces"),
        pytest.param(f"{SHA256}  ./a.img", id="dot"),
        pytest.param(f"{SHA256}  /build/out/a.img", id="the builder's folder"),
        pytest.param(f"{SHA256} *.\\out\\a.img", id="Windows folder"),
        pytest.param(f"{OTHER}  arm64/a.img\n{SHA256}  a.img", id="namesake in a folder"),
        pytest.param(f"{OTHER}  v2/a.img\n{SHA256}  v1/a.img", id="its own folder"),
        pytest.param(f"SHA256 (a.img) = {SHA256}", id="BSD"),
        pytest.param(f"SHA256 (a.img) = {base64.b64encode(bytes.fromhex(SHA256)).decode()}", id="OpenBSD"),
        pytest.param(f"SHA2-256(a.img)= {SHA256}", id="OpenSSL"),
        pytest.param(SIGNED.format(f"# a.img: 4 bytes\nSHA256 (a.img) = {SHA256}"), id="Fedora"),
        pytest.param(SIGNED.format(f"- {SHA256}  a.img") + f"{OTHER}  a.img", id="only the signed part"),
        pytest.param(f"{SHA256}\n", id="digest alone"),
        pytest.param(f"{SHA256}  -\n", id="from a pipe"),
        pytest.param(f"sha256:{SHA256}  a.img", id="labelled"),
        pytest.param(f"a.img: {SHA256}", id="name first"),
        pytest.param(f"\ufeff{SHA256.upper()}  a.img\r\n", id="Windows"),
        pytest.param(f"{SHA256}  a.img\r\n".encode("utf-16"), id="PowerShell"),
        pytest.param(f"MD5 (a.img) = {MD5}\nSHA256 (a.img) = {SHA256}\nRMD160 (a.img) = {'2' * 40}", id="several"),
        pytest.param(f"SHA512/256 (a.img) = {OTHER}\n{SHA256}  a.img", id="unknown algorithm of the same length"),
        pytest.param(f"{SHA256}  a.img\n{SHA256.upper()} *a.img", id="repeated"),
    ],
)
def test_forms_of_a_list(text):
    assert found(text) == Digest("sha256", SHA256)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        pytest.param(f"{SHA256}  my disk (1).img", "my%20disk%20(1).img", id="spaces"),
        pytest.param(f"SHA256 (my (1).img) = {SHA256}", "my%20%281%29.img", id="brackets"),
        pytest.param(f"{SHA256}  a+b.img", "a%2Bb.img", id="plus"),
        pytest.param(f"{SHA256}  a%20b.img", "a%20b.img", id="escaped in the list too"),
        pytest.param(f"{SHA256}  de\u0301b.img", "d%C3%A9b.img", id="decomposed"),
        pytest.param(f"{SHA256}  déb.img".encode("latin-1"), "déb.img", id="Latin-1"),
        pytest.param(f"\\{SHA256}  a\\\\b\\n.img", "a%5Cb%0A.img", id="GNU escapes"),
    ],
)
def test_names(line, name):
    assert found(line, name).value == SHA256


def test_a_list_beside_a_link_may_name_the_build():
    assert found(f"{SHA256}  Snapshot2027.img", list_name="a.img.sha256").value == SHA256


def test_algorithms_of_one_length_are_told_apart():
    gentoo = f"# BLAKE2B HASH\n{B2}  a.img\n# SHA512 HASH\n{SHA512}  a.img\n"

    assert found(gentoo) == Digest("sha512", SHA512)
    assert found(f"{B2}  a.img", list_name="b2sums.txt") == Digest("blake2b", B2)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param(f"{SHA256}  b.img", "no entry for 'a.img'", id="another file"),
        pytest.param(f"# {SHA256}  a.img\n{OTHER}  A.IMG", "no entry", id="commented out"),
        pytest.param(f"{SHA256}  a.img\n{OTHER}  ./a.img", "conflicting sha256", id="conflict"),
        pytest.param(f"{SHA256}  x/a.img\n{OTHER}  y/a.img", "conflicting", id="two folders"),
        pytest.param(f"{SHA256}\n{OTHER}", "conflicting", id="two digests alone"),
        pytest.param(f"{SHA256[:-1]}  a.img", "no digests", id="digit missing"),
        pytest.param(f"SHA512 (a.img) = {SHA256}", "no digests", id="wrong label"),
        pytest.param("\n<!DOCTYPE html>\n<title>Sign in</title>", "web page", id="web page"),
        pytest.param("", "no digests", id="empty"),
    ],
)
def test_a_list_that_does_not_answer(text, reason):
    with pytest.raises(Invalid, match=reason):
        found(text)


NAMES = st.from_regex(r"[a-zé日][a-z0-9é日 ()+=_.-]{0,12}\.img", fullmatch=True)
LINES = st.sampled_from(["{1}  {0}", "{1} *{0}", "{1}  ./{0}", "SHA256 ({0}) = {1}", "SHA256({0})= {1}"])


@given(
    files=st.dictionaries(NAMES, st.tuples(st.binary(min_size=32, max_size=32), LINES), min_size=1, max_size=4),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n# note\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    frame=st.sampled_from(["{}", SIGNED]),
)
def test_every_file_gets_its_own_digest(files, newline, encoding, frame):
    text = frame.format("\n".join(line.format(name, digest.hex()) for name, (digest, line) in files.items()))

    for name, (digest, _) in files.items():
        assert found(text.replace("\n", newline).encode(encoding), quote(name)) == Digest("sha256", digest.hex())


PIECES = [SHA256, MD5, "a.img", "SHA256", "sha256=", "sums=", *"()= *\\/\n#%-:&é", "%ff", "# X HASH"]


@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join).map(str.encode) | st.binary())
def test_any_list_gives_a_digest_or_a_reason(data):
    with suppress(Invalid):
        digest = found(data)
        assert len(bytes.fromhex(digest.value)) == hashlib.new(digest.algorithm).digest_size


@given(st.lists(st.sampled_from(PIECES), max_size=3), st.lists(st.sampled_from(PIECES), max_size=3))
def test_a_fragment_with_a_digest_in_it_is_never_ignored(before, after):
    with suppress(Invalid):
        assert parse_fragment("http://mirror/a#" + "".join([*before, SHA256, *after])) != Fragment()


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("", Fragment()),
        ("downloads", Fragment()),
        (f"SHA256={SHA256.upper()}", Fragment((Digest("sha256", SHA256),))),
        (f"sha512={SHA512}&sums=../S?a=1&b=2", Fragment((Digest("sha512", SHA512),), "../S?a=1&b=2")),
        ("sums=https%3A%2F%2Fmirror%2FS", Fragment(sums="https://mirror/S")),
    ],
)
def test_fragments(text, fragment):
    assert parse_fragment(f"http://mirror/a#{text}") == fragment
