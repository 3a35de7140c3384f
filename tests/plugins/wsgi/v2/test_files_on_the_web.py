"""Image data as a file on the web: HEAD, validators, conditions, a name, and the programs that count on them."""

import http.client
from datetime import UTC, datetime

import pytest

from glance_plugins.wsgi import make_app
from tests.support.catalog import edit, stored
from tests.support.client import ADMIN, Client, identity
from tests.support.disks import MIB, disk, noise, run
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import BIN
from tests.support.servers import Server, Uwsgi

DATA = noise(1000)
LONG_AGO, FAR_OFF = "Sat, 01 Jan 2000 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"


def head(api, image, headers=None):
    return api.call("HEAD", f"/v2/images/{image}/file", None, headers)


def test_head_has_the_headers_of_get(api):
    image = api.uploaded(DATA, name="debian")

    before, after = head(api, image), api.download(image)

    assert (before.status, before.body, before.headers["Content-Length"]) == (200, b"", "1000")
    assert before.headers["Cache-Control"] == "private, no-cache"
    del before.headers["x-openstack-request-id"], after.headers["x-openstack-request-id"]
    assert dict(before.headers) == dict(after.headers)


@pytest.mark.parametrize("headers", [{}, {"If-None-Match": "*"}])
def test_head_and_conditions_are_refused_as_a_download_is(make_api, tmp_path, headers):
    api = make_api()
    image, lost, ask = api.uploaded(DATA), api.uploaded(DATA), Client.download if headers else head
    api.acting_as(ADMIN).call("POST", f"/v2/images/{image}/actions/deactivate")
    (tmp_path / "store1" / lost).unlink()

    assert ask(api.acting_as(identity("p2")), image, headers).status == 404
    assert [ask(api, each, headers).status for each in (image, lost, api.create())] == [403, 503, 204]


def test_the_etag_outlives_an_edit_and_the_date_is_not_before_the_data(glance):
    api, long_ago = Client(make_app(glance)), datetime(2000, 1, 1, tzinfo=UTC)
    edit(glance, image := api.create(), created_at=long_ago)
    api.upload(image, DATA)
    tag = head(api, image).headers["ETag"]

    api.patch(image, {"op": "replace", "path": "/min_ram", "value": 1})

    assert api.download(image, {"If-None-Match": tag}).status == 304
    assert api.download(image, {"If-Modified-Since": LONG_AGO}).status == 200


def test_conditions(api):
    image = api.uploaded(DATA)
    tag, time = (head(api, image).headers[name] for name in ("ETag", "Last-Modified"))
    part = {"Range": "bytes=10-"}

    for headers, status in [
        ({"If-None-Match": f'"other", W/{tag}'}, 304),
        ({"If-None-Match": "*", "Range": "bytes=5000-"}, 304),
        ({"If-None-Match": '"other"', "If-Modified-Since": FAR_OFF}, 200),
        ({"If-Modified-Since": time}, 304),
        ({"If-Modified-Since": LONG_AGO}, 200),
        ({"If-Modified-Since": "yesterday"}, 200),
        ({"If-Modified-Since": "Fri, 01 Jan 99999 00:00:00 GMT"}, 200),
        ({"If-Match": tag, "If-Unmodified-Since": LONG_AGO}, 200),
        ({"If-Match": "*"}, 200),
        ({"If-Match": f"W/{tag}"}, 412),
        ({"If-Unmodified-Since": LONG_AGO}, 412),
        ({"If-Unmodified-Since": time}, 200),
        ({"If-Range": tag, **part}, 206),
        ({"If-Range": time, **part}, 206),
        ({"If-Range": f"W/{tag}", **part}, 200),
        ({"If-Range": FAR_OFF, **part}, 200),
        ({"If-Range": '"other"', "Range": "bytes=5000-"}, 200),
    ]:
        answer = api.download(image, headers)
        assert answer.status == status, headers
        assert status == 412 or (answer.headers["ETag"], answer.body) == (
            tag,
            {200: DATA, 206: DATA[10:], 304: b""}[status],
        )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"name": "Debian 13"}, 'filename="Debian 13.raw"'),
        ({"name": "disk.RAW"}, 'filename="disk.RAW"'),
        ({"name": "vm", "container_format": "ova"}, 'filename="vm.ova"'),
        ({"name": '../../.ssh/a"b\r\nX: 1;'}, 'filename="_.._.ssh_a_b__X_ 1_.raw"'),
        ({"name": "été"}, "filename=\"_t_.raw\"; filename*=UTF-8''%C3%A9t%C3%A9.raw"),
        ({"name": "x" * 255}, f'filename="{"x" * 200}.raw"'),
        ({"name": ".."}, 'filename="ID.raw"'),
        ({}, 'filename="ID.raw"'),
    ],
)
def test_the_file_has_a_safe_name(api, fields, expected):
    image = api.uploaded(DATA, **fields)

    assert api.download(image).headers["Content-Disposition"] == "attachment; " + expected.replace("ID", image)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Server, Uwsgi])
def test_damaged_data_never_makes_a_complete_answer(kind, tmp_path):
    with kind(tmp_path) as server:
        for size in (1000, 3 * MIB, 40 * MIB):
            image = server.client.uploaded(data := noise(size))
            assert server.client.download(image).body == data
            (tmp_path / "store1" / image).write_bytes(data[: size // 3] + b"rot" + data[size // 3 + 3 :])

            if size > MIB:
                with pytest.raises(http.client.IncompleteRead):
                    server.client.download(image, {"Range": "bytes=0-"} if size < 9 * MIB else {})
            answer = server.client.download(image)
            assert (answer.status, "store1 is damaged" in answer.text) == (503, True)
    assert kind is Uwsgi or "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_wget_cannot_complete_a_damaged_download_from_a_good_copy(make_glance, tmp_path):
    glance = make_glance()
    image = stored(glance, "store1", "store2", data=(data := noise(3 * MIB)))
    (tmp_path / "store1" / image).write_bytes(b"rot" + data[3:])

    with Server(tmp_path) as server:
        headers = [f"--header={name}: {value}" for name, value in ADMIN.items()]
        command = (
            "wget",
            "--no-proxy",
            "--waitretry=0",
            *headers,
            "-O",
            tmp_path / "out",
            f"{server.url}/v2/images/{image}/file",
        )
        with pytest.raises(AssertionError, match="409"):
            run(*command)
        run(*command)

    assert (tmp_path / "out").read_bytes() == data


@pytest.mark.slow
class TestPrograms:
    @pytest.fixture(scope="class")
    @classmethod
    def url(cls, tmp_path_factory):
        folder, port = tmp_path_factory.mktemp("local"), free_port()
        command = [BIN / "glance-api", "--local", folder / "catalog", "--port", str(port)]
        daemon = Daemon(command, folder / "log", lambda: listens(port))
        try:
            yield f"http://127.0.0.1:{port}/v2/images/{Client(port, {}).uploaded(disk(), 'qcow2', name='os')}/file"
        finally:
            daemon.stop()

    def test_qemu_img_converts_from_the_url(self, url, tmp_path):
        run("qemu-img", "convert", "-f", "qcow2", "-O", "raw", url, tmp_path / "out")

        assert (tmp_path / "out").read_bytes() == disk("raw")

    def test_wget_names_the_file_and_fetches_it_once(self, url, tmp_path):
        run("wget", "--no-proxy", "--content-disposition", url, cwd=tmp_path)
        assert (tmp_path / "os.qcow2").read_bytes() == disk()

        for status in ("200 OK", "304 Not Modified"):
            run("wget", "--no-proxy", "-N", "-S", "-o", "log", url, cwd=tmp_path)
            assert status in (tmp_path / "log").read_text()
        assert (tmp_path / "file").read_bytes() == disk()

    def test_curl_goes_on_from_a_part(self, url, tmp_path):
        (tmp_path / "out").write_bytes(disk()[:12345])

        sent = run("curl", "--noproxy", "*", "-fsS", "-C", "-", "-o", tmp_path / "out", "-w", "%{size_download}", url)

        assert ((tmp_path / "out").read_bytes(), int(sent)) == (disk(), len(disk()) - 12345)
