"""web-download against mirrors as they are: digests, busy and flaky servers, encodings and secrets."""

import base64
import gzip
import hashlib
import io
import json
import logging
import lzma
import tarfile
import time
import zipfile
import zlib
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from glance_core import Caller, Downloader, Glance, PluginContext
from glance_core.errors import Conflict, Invalid, InvalidImageData
from glance_core.fetch import content_encoding, resume
from glance_core.ports import Payload
from glance_plugins.imports.decompression import Decompression
from tests.support.config import data_files
from tests.support.disks import disk, noise
from tests.support.origin import Origin, reply

DATA, CHANGED = noise(400_000), noise(400_000, 2)
HALF = len(DATA) // 2
PACKED = gzip.compress(DATA, 1)
WRONG = "0" * 64
TAGGED = {"ETag": '"one"'}
DATED = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def archives():
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo("out/disk.raw")).size = len(DATA)
        archive.addfile(entry, io.BytesIO(DATA))
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("out/disk.raw", DATA)
    return {"disk.gz": PACKED, "os.tar.gz": tar.getvalue(), "os.zip": zipped.getvalue()}


ARCHIVES = archives()


def attempt(session, url, image_id=None, disk_format="raw"):
    image_id = image_id or session.images.create(disk_format=disk_format, container_format="bare").id
    return session.tasks.wait(session.imports.start(image_id, "web-download", {"uri": url}).id, timeout=30)


def imported(session, url, image_id=None):
    task = attempt(session, url, image_id)
    assert (task.status, task.message) == ("success", "")
    with session.images.download(task.image_id) as data:
        return data.read()


def failure(session, url, disk_format="raw"):
    task = attempt(session, url, disk_format=disk_format)
    assert (task.status, session.images.get(task.image_id).status) == ("failure", "queued")
    return task.message


def answer(body=DATA, status=200, headers=None, cut=None, *, ignores_range=False):
    def route(handler):
        handler.asked_range = handler.headers.get("Range")
        if ignores_range:
            del handler.headers["Range"]
        reply(handler, body, status, headers, cut)

    return route


def in_turn(*routes):
    """The last one repeats."""
    waiting = list(routes)
    return lambda handler: (waiting.pop(0) if len(waiting) > 1 else waiting[0])(handler)


@pytest.fixture
def downloader(tmp_path):
    (path := tmp_path / "a.conf").write_text("[import_filtering_opts]\nallowed_hosts = [127.0.0.1]\nallowed_ports = []")
    return Downloader(PluginContext.from_config(path))


def body(downloader, url):
    with closing(downloader.open(url, lambda: None)) as file:
        return b"".join(iter(lambda: file.read(1 << 16), b""))


def test_a_redirect_leads_to_an_archive_that_is_known_by_its_content(make_session, origin):
    url = origin.redirecting("/latest", origin.serve("/download/17", PACKED))

    assert imported(make_session(), url) == DATA
    assert {seen.headers["User-Agent"] for seen in origin.seen} == {"glance-core"}


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
@pytest.mark.parametrize("name", ["disk.gz", "os.tar.gz", "os.zip"])
def test_the_digest_is_that_of_the_archive_or_of_its_disk(session, origin, tmp_path, algorithm, name):
    url = origin.serve(f"/{name}", ARCHIVES[name])
    published, unpacked, empty = (hashlib.new(algorithm, data).hexdigest() for data in (ARCHIVES[name], DATA, b""))

    task = attempt(session, f"{url}#{algorithm}={empty}")

    assert published in task.message
    assert unpacked in task.message
    assert not data_files(tmp_path)
    assert imported(session, f"{url}#{algorithm}={published}", task.image_id) == DATA
    assert imported(session, f"{url}#{algorithm}={unpacked}") == DATA


@pytest.mark.parametrize(
    ("name", "listed"), [("disk.gz", "disk"), ("os.tar.gz", "disk.raw"), ("os.zip", "out/disk.raw"), ("os.zip", "os")]
)
def test_a_checksum_list_may_name_the_disk_inside(session, origin, name, listed):
    url = origin.serve(f"/{name}", ARCHIVES[name])
    origin.serve("/GOOD", f"{WRONG}  other\n{sha256(DATA)}  {listed}\n".encode())
    origin.serve("/BAD", f"{sha256(DATA)}  other\n{WRONG}  {listed}\n".encode())
    origin.serve("/NONE", f"{sha256(DATA)}  other\n{sha256(DATA)}  another\n".encode())

    assert imported(session, f"{url}#sums=GOOD") == DATA
    assert "does not match" in failure(session, f"{url}#sums=BAD")
    assert "no entry" in failure(session, f"{url}#sums=NONE")


def test_a_checksum_list_may_name_the_disk_inside_an_archive_whose_url_has_no_suffix(session, origin):
    origin.serve("/SUMS", f"{WRONG}  other\n{sha256(DATA)}  disk.raw\n".encode())

    assert imported(session, origin.serve("/latest", ARCHIVES["os.tar.gz"]) + "#sums=SUMS") == DATA
    assert "no entry" in failure(session, origin.serve("/plain", DATA) + "#sums=SUMS")


def test_an_unlisted_file_that_is_only_named_like_an_archive_is_refused(session, origin):
    origin.serve("/SUMS", f"{sha256(DATA)}  other\n{sha256(DATA)}  another\n".encode())

    assert "no entry" in failure(session, origin.serve("/os.zip", DATA) + "#sums=SUMS")


@pytest.mark.parametrize("status", [403, 404, 410])
def test_the_redirector_is_asked_again_when_a_mirror_lacks_the_file(session, origin, status):
    stale, synced = origin.serve("/stale", answer(b"", status)), origin.serve("/synced", DATA)
    turns = (answer(b"", 302, {"Location": mirror}) for mirror in (stale, stale, stale, synced))

    assert imported(session, origin.serve("/pub", in_turn(*turns))) == DATA
    assert str(status) in failure(session, origin.redirecting("/always", stale))
    origin.seen.clear()
    assert str(status) in failure(session, stale)
    assert len(origin.seen) == 1


def test_cookies_last_for_one_download(downloader, origin):
    url = origin.serve(
        "/disk", in_turn(answer(headers={"Set-Cookie": "ticket=1", **TAGGED}, cut=HALF), answer(headers=TAGGED))
    )

    assert body(downloader, url) == body(downloader, url) == DATA
    assert [seen.headers["Cookie"] for seen in origin.seen] == [None, "ticket=1", None]


def test_a_damaged_archive_is_blamed_on_its_digest(make_session, origin):
    good = lzma.compress(DATA, preset=0)
    url = origin.serve("/disk.xz", bad := good[:8] + b"x" + good[9:])

    assert sha256(bad) in failure(make_session(), f"{url}#sha256={sha256(good)}")


@pytest.mark.parametrize("make", [replace, lambda _, **fields: Payload(**fields)], ids=["replaced", "from scratch"])
def test_the_digest_holds_when_a_step_reads_only_the_start(make_session, origin, monkeypatch, make):
    def first_byte(self, payload, request, workspace):
        (path := workspace.scratch_path()).write_bytes(payload.stream.read(1))
        return make(payload, stream=path.open("rb"), size=1, disk_format="raw", container_format="bare")

    monkeypatch.setattr(Decompression, "apply", first_byte)
    session, url = make_session(), origin.serve("/disk", DATA)

    assert sha256(DATA) in failure(session, f"{url}#sha256={WRONG}")
    assert imported(session, f"{url}#sha256={sha256(DATA)}") == DATA[:1]


def test_a_fragment_that_cannot_be_checked_is_a_bad_request(make_api, origin):
    api = make_api({"import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": "[]"}})
    image = api.create()
    for fragment in [
        *(f"sha265={WRONG}", f"sha256:{WRONG}", f"sha256={WRONG[1:]}", f"sha512={WRONG}", f"sha256={'g' * 64}"),
        *(WRONG, "sha256", "sha256=", f"md5={WRONG[:32]}", f"sha256={WRONG}&x=1", "SHA256SUMS", "sum=S", "sums="),
        *(f"sums=S&sha256={WRONG}", "sums=ftp://127.0.0.1/S", "sums=http://[/S"),
    ]:
        method = {"name": "web-download", "uri": f"{origin.url}/disk#{fragment}"}
        assert api.call("POST", f"/v2/images/{image}/import", {"method": method}).status == 400, fragment
    assert (api.show(image)["status"], origin.seen) == ("queued", [])


def test_a_list_vouches_for_each_of_its_files(session, origin):
    good, bad = origin.serve("/v1/a.img", DATA), origin.serve("/v1/b.img", DATA)
    sums = origin.serve("/v1/SHA256SUMS", f"{WRONG}  b.img\n{sha256(DATA)}  a.img\n".encode())

    assert imported(session, f"{good}#sums=SHA256SUMS") == DATA
    assert imported(session, f"{origin.redirecting('/latest', good)}#sums={sums}") == DATA
    assert WRONG in failure(session, f"{bad}#sums=../v1/SHA256SUMS")


@pytest.mark.parametrize(
    ("route", "reason"),
    [(None, "answered 404"), (b"<html>Sign in</html>", "web page"), (bytes((4 << 20) + 1), "larger than 4 MiB")],
    ids=["missing", "web page", "too large"],
)
def test_an_unusable_list_fails_the_import(session, origin, route, reason):
    origin.serve("/SUMS", route)

    message = failure(session, origin.serve("/disk", DATA) + "#sums=SUMS")

    assert "checksum list" in message
    assert reason in message


def test_a_refusal_is_named_and_not_retried(session, origin):
    assert "404 Not Found" in failure(session, f"{origin.url}/gone")
    assert len(origin.seen) == 1


def test_a_sign_in_page_leaves_nothing(session, origin, tmp_path):
    assert "qcow2" in failure(session, origin.serve("/disk", b"<html>Sign in</html>" * 99), "qcow2")
    assert not data_files(tmp_path)


@pytest.mark.parametrize("status", [408, 429, 500, 503, None])
def test_a_busy_mirror_is_tried_again(downloader, origin, status):
    busy = answer(b"", status) if status else lambda handler: None

    assert body(downloader, origin.serve("/disk", in_turn(busy, busy, busy, answer()))) == DATA


@pytest.mark.parametrize(("config", "tries"), [({}, 4), ({"retries": 0}, 1)])
def test_retries_run_out(make_session, origin, config, tries):
    assert "503" in failure(make_session({"import_download": config}), origin.serve("/disk", answer(b"", 503)))
    assert len(origin.seen) == tries


@pytest.mark.parametrize(
    ("retry_after", "pauses"),
    [("", [1, 2, 4]), ("3", [3, 3, 4]), ("86400", [1, 2, 4]), ("soon", [1, 2, 4]), ("date", [30, 30, 30])],
)
def test_pauses_double_or_are_those_asked_for(downloader, origin, monkeypatch, retry_after, pauses):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def busy(handler):
        times.append(clock.now)
        handler.send_response_only(429 if len(times) < 4 else 200)
        handler.send_header("Date", "Mon, 01 Jan 2024 00:00:00 GMT")
        handler.send_header("Retry-After", retry_after.replace("date", "Mon, 01 Jan 2024 00:00:30 GMT"))
        handler.end_headers()

    times, clock = [], Clock()
    monkeypatch.undo()
    monkeypatch.setattr(resume, "time", clock)

    body(downloader, origin.serve("/disk", busy))

    assert times == pytest.approx([sum(pauses[:count]) for count in range(4)])


def test_a_stop_is_noticed_during_a_pause(downloader, origin):
    def stop():
        raise Conflict("stopped")

    began = time.monotonic()
    with pytest.raises(Conflict):
        downloader.open(origin.serve("/disk", answer(b"", 503, {"Retry-After": "60"})), stop)
    assert time.monotonic() - began < 10


def test_a_silent_mirror_is_left_and_tried_again(make_session, origin):
    def stall(handler):
        reply(handler, DATA, headers=TAGGED, cut=0 if "Range" in handler.headers else HALF)
        origin.released.wait(30)

    session = make_session({"import_download": {"timeout": 1, "retries": 1}})

    assert "timed out" in failure(session, origin.serve("/disk", stall))
    assert len(origin.seen) == 2


@pytest.mark.parametrize("validator", [TAGGED, DATED], ids=["ETag", "Last-Modified"])
def test_a_download_resumes_for_as_long_as_it_advances(session, origin, validator):
    assert imported(session, origin.serve("/disk", answer(headers=validator, cut=50_000))) == DATA
    assert [seen.asked_range for seen in origin.seen[1:]] == [f"bytes={n}-" for n in range(50_000, 400_000, 50_000)]
    assert origin.seen[-1].headers["If-Range"] in validator.values()


def test_a_digest_stands_in_for_a_validator(session, origin):
    url = origin.serve("/disk", answer(cut=HALF))
    swapped = origin.serve("/swapped", in_turn(answer(cut=HALF), answer(CHANGED)))

    assert imported(session, f"{url}#sha256={sha256(DATA)}") == DATA
    assert "does not match" in failure(session, f"{swapped}#sha256={sha256(DATA)}")


def test_glance_download_is_retried_and_resumed(make_session, origin):
    glance = make_session({"DEFAULT": {"enabled_import_methods": "[glance-download]"}}).glance
    catalog = json.dumps([{"type": "image", "endpoints": [{"region": "far", "publicURL": origin.url}]}])
    session = glance.acting_as(Caller(project_id="p1", roles={"member", "reader"}, service_catalog=catalog))
    image_id = session.images.create(disk_format="raw", container_format="bare").id
    record = {"status": "active", "size": len(DATA), "checksum": hashlib.md5(DATA).hexdigest()}
    origin.serve(f"/v2/images/{image_id}", in_turn(answer(b"", 503), answer(json.dumps(record).encode())))
    origin.serve(f"/v2/images/{image_id}/file", answer(cut=HALF))

    task = session.imports.start(image_id, "glance-download", {"glance_region": "far", "glance_image_id": image_id})

    assert session.tasks.wait(task.id, timeout=30).status == "success"
    assert origin.seen[-1].asked_range == f"bytes={HALF}-"


def misplaced(handler):
    if "Range" in handler.headers:
        handler.headers.replace_header("Range", "bytes=7-")
    reply(handler, DATA, headers=TAGGED)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        pytest.param({}, answer(), id="no validator"),
        pytest.param({"ETag": 'W/"one"'}, answer(headers={"ETag": 'W/"one"'}), id="weak ETag"),
        pytest.param(TAGGED, answer(headers=TAGGED, ignores_range=True), id="ignores Range"),
        pytest.param(TAGGED, answer(headers={"ETag": '"two"'}), id="another mirror"),
        pytest.param(TAGGED, in_turn(answer(b"", 416), answer()), id="refuses Range"),
        pytest.param(TAGGED, misplaced, id="sends another range"),
    ],
)
def test_the_same_file_is_read_again_where_a_range_cannot_be_trusted(downloader, origin, first, then):
    assert body(downloader, origin.serve("/disk", in_turn(answer(headers=first, cut=HALF), then))) == DATA


@pytest.mark.parametrize(
    ("first", "then"),
    [
        pytest.param({}, answer(CHANGED), id="no validator"),
        pytest.param({"ETag": 'W/"one"'}, answer(CHANGED, headers={"ETag": 'W/"one"'}), id="weak ETag"),
        pytest.param(TAGGED, answer(CHANGED, headers={"ETag": '"two"'}, ignores_range=True), id="obeys If-Range"),
        pytest.param(TAGGED, answer(CHANGED, headers={"ETag": '"two"'}), id="ignores If-Range"),
        pytest.param(DATED, answer(CHANGED, headers={"Last-Modified": "Tue, 02 Jan 2024 00:00:00 GMT"}), id="newer"),
        pytest.param(TAGGED, answer(DATA + b"more", headers=TAGGED), id="longer under the same ETag"),
    ],
)
def test_two_versions_are_never_joined(session, origin, first, then):
    assert "changed" in failure(session, origin.serve("/disk", in_turn(answer(headers=first, cut=HALF), then)))


@pytest.mark.parametrize(
    ("name", "encoding", "sent", "published"),
    [
        pytest.param("disk", "gzip", PACKED, DATA, id="gzip"),
        pytest.param("disk", "deflate", zlib.compress(DATA), DATA, id="deflate"),
        pytest.param("disk", "zstd", content_encoding.zstd.compress(DATA), DATA, id="zstd"),
        pytest.param("disk", "X-GZIP", PACKED, DATA, id="an older name"),
        pytest.param("disk.gz", "gzip", PACKED, PACKED, id="an archive that is labelled"),
        pytest.param("disk.gz", "gzip", gzip.compress(PACKED), PACKED, id="an archive that is encoded"),
        pytest.param("disk", "gzip", DATA, DATA, id="a false label"),
        pytest.param("disk", "aws-chunked", DATA, DATA, id="not an encoding"),
    ],
)
def test_an_encoding_is_undone_also_across_a_cut(downloader, origin, name, encoding, sent, published):
    url = origin.serve(f"/{name}", answer(sent, headers={"Content-Encoding": encoding, **TAGGED}, cut=300_000))

    assert body(downloader, f"{url}#sha256={sha256(published)}") == published
    assert body(downloader, f"{url}#sha256={sha256(sent)}") == published
    with pytest.raises(Invalid, match=sha256(published)):
        body(downloader, f"{url}#sha256={WRONG}")


@pytest.mark.parametrize(
    ("encoding", "sent", "reason"),
    [
        pytest.param("br", DATA, "not supported", id="brotli"),
        pytest.param("deflate, gzip", gzip.compress(zlib.compress(DATA)), "not supported", id="two layers"),
        pytest.param("deflate", zlib.compress(DATA, wbits=-15), "damaged", id="deflate without its header"),
        pytest.param("gzip", PACKED[:-5], "cut short", id="cut gzip"),
        pytest.param("deflate", zlib.compress(DATA)[:-5], "cut short", id="cut deflate"),
        pytest.param("gzip", gzip.compress(bytes(2 << 20)), "size cap", id="bomb"),
    ],
)
def test_an_unusable_encoding_fails(make_session, origin, encoding, sent, reason):
    url = origin.serve("/disk", answer(sent, headers={"Content-Encoding": encoding}))

    assert reason in failure(make_session({"DEFAULT": {"image_size_cap": 1 << 20}}), url)


@pytest.mark.parametrize(
    ("login", "sent"), [("ci:s3cret", "ci:s3cret"), ("c%40i:s3cret%2Fé", "c@i:s3cret/é"), ("s3cret", "s3cret:")]
)
def test_credentials_reach_their_own_origin_only(downloader, origin, login, sent):
    listing = f"{sha256(DATA)}  disk".encode()
    url = origin.serve("/disk", in_turn(answer(cut=HALF), answer())).replace("//", f"//{login}@")
    with closing(Origin()) as other:
        for sums in ("SUMS", origin.serve("/SUMS", listing), other.serve("/SUMS", listing)):
            assert body(downloader, f"{url}#sums={sums}") == DATA

    assert {seen.headers["Authorization"] for seen in origin.seen} == {
        "Basic " + base64.b64encode(sent.encode()).decode()
    }
    assert [seen.headers["Authorization"] for seen in other.seen] == [None]


@pytest.mark.parametrize(
    "sums", ["SUMS?sig=s3cret", "http://ci:s3cret@{}/SUMS?sig=s3cret", "http%3A%2F%2Fci%3As3cret%40{}%2FSUMS"]
)
def test_secrets_are_never_shown(session, origin, caplog, sums):
    caplog.set_level(logging.DEBUG)
    host = origin.url.removeprefix("http://")
    origin.serve("/SUMS", in_turn(answer(b"", 503), answer(WRONG.encode())))
    origin.redirecting("/disk", origin.serve("/signed", answer(cut=HALF)) + "?sig=s3cret")

    task = attempt(session, f"http://ci:s3cret@{host}/disk?sig=s3cret#sums={sums.format(host)}")

    assert WRONG in task.message
    assert task.input["import_req"]["method"]["uri"].startswith(f"http://{host}/disk?***#sums=")
    assert "s3cret" not in f"{task}{session.images.get(task.image_id)}{caplog.text}"


@pytest.mark.programs
def test_strict_uploads_answer_415(make_api):
    api = make_api()
    for disk_format, data in [("qcow2", disk()[: 1 << 20]), ("raw", PACKED), ("raw", b"<!doctype html>")]:
        assert api.upload(api.create(disk_format), data).status == 415
    assert api.holds(api.uploaded(disk(), "qcow2"), disk())


def test_local_mode_unpacks_and_is_strict_unless_told_otherwise(tmp_path):
    def stored_sizes():
        with Glance.open(tmp_path / "local") as glance:
            local = glance.acting_as(Caller(project_id="p1", roles={"member", "reader"}))
            staged, uploaded = (local.images.create(disk_format="raw", container_format="bare").id for _ in range(2))
            local.imports.stage(staged, PACKED)
            local.tasks.wait(local.imports.start(staged, "glance-direct").id, timeout=30)
            with suppress(InvalidImageData):
                local.images.upload(uploaded, PACKED)
            return [local.images.get(each).size for each in (staged, uploaded)]

    assert stored_sizes() == [len(DATA), None]
    (tmp_path / "local/a.conf").write_text(
        "[image_format]\nstrict = no\n[image_import_opts]\nimage_import_plugins = []"
    )
    assert stored_sizes() == [len(PACKED), len(PACKED)]
