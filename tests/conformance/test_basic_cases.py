"""What users really send, against glance-api and against the same application under uWSGI."""

import base64
import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.client import until
from tests.support.disks import MIB, disk, noise
from tests.support.servers import Server, Uwsgi

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[Server, Uwsgi], ids=["glance-api", "uwsgi"])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server"), workers=2) as running:
        yield running


@pytest.fixture
def api(server):
    return server.client


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_round_trip(api, chunked):
    image, data = api.create(), noise(9 * MIB)
    body = iter([data[:1], data[1 : 4 * MIB], data[4 * MIB :]]) if chunked else data

    assert api.upload(image, body).status == 204
    assert api.holds(image, data)


def test_json_may_come_in_chunks(api):
    assert api.call("POST", "/v2/images", iter([b'{"name": ', b'"chunked"}'])).json["name"] == "chunked"


@pytest.mark.parametrize(("declared", "status"), [(999, 400), (1000, 204), (1001, 400)])
def test_a_chunked_upload_is_held_to_its_declared_size(api, declared, status):
    assert api.upload(api.create(), iter([noise(1000)]), {"X-OpenStack-Image-Size": str(declared)}).status == status


def test_a_body_with_two_framings_is_refused(api):
    body = b"4\r\ndata\r\n0\r\n\r\n"

    answer = api.upload(api.create(), body, {"Content-Length": str(len(body)), "Transfer-Encoding": "chunked"})

    assert answer.status == 400


CHUNKED = {"Transfer-Encoding": "chunked"}
FIRST = b"4\r\ndata\r\n"


@pytest.mark.parametrize("to", ["file", "stage"])
@pytest.mark.parametrize(
    ("framing", "body", "status"),
    [
        pytest.param({}, b"data", 411, id="neither length nor chunks"),
        pytest.param({}, b"", 411, id="nothing at all"),
        pytest.param({"X-OpenStack-Image-Size": 4}, b"data", 411, id="only the image's size"),
        *(
            pytest.param({"Transfer-Encoding": coding}, FIRST + b"0\r\n\r\n", 400, id=coding)
            for coding in ("gzip, chunked", "identity, chunked", "chunked, chunked", "gzip", "identity")
        ),
        *(
            pytest.param(CHUNKED, FIRST + rest, 400, id=name)
            for name, rest in {
                "size is no number": b"zz\r\nmore\r\n0\r\n\r\n",
                "last size is no number": b"zz\r\n\r\n",
                "size ends in a letter": b"4x\r\nmore\r\n0\r\n\r\n",
                "size is empty": b"\r\n4\r\nmore\r\n0\r\n\r\n",
                "size has a prefix": b"0x4\r\nmore\r\n0\r\n\r\n",
                "size is negative": b"-4\r\nmore\r\n0\r\n\r\n",
                "size overflows": b"10000000000000000\r\nmore\r\n0\r\n\r\n",
                "size is too small": b"2\r\nmore\r\n0\r\n\r\n",
                "size is too large": b"6\r\nmore\r\n0\r\n\r\n",
                "no line end after data": b"4\r\nmoreXX0\r\n\r\n",
                "bare line feeds": b"4\nmore\n0\n\n",
                "no last chunk": b"",
                "cut in a chunk": b"10\r\nshort",
                "cut after the last chunk": b"0\r\n",
                "data after the last chunk": b"0\r\n4\r\nmore\r\n0\r\n\r\n",
            }.items()
        ),
    ],
)
def test_a_wrongly_framed_upload_changes_nothing(server, api, framing, body, status, to):
    image, before = api.create(), server.data_files()

    assert server.raw_upload(image, framing, body, to=to, hang_up=True) == status
    assert (api.show(image)["status"], server.data_files()) == ("queued", before)


@pytest.mark.parametrize(
    ("framing", "body", "data"),
    [
        pytest.param({"Content-Length": 0}, b"", b"", id="declared empty"),
        pytest.param(CHUNKED, b"0\r\n\r\n", b"", id="empty in chunks"),
        pytest.param({"Transfer-Encoding": "Chunked"}, b"00A\r\n0123456789\r\n00\r\n\r\n", b"0123456789", id="padded"),
        pytest.param(CHUNKED, b"4;name=value\r\ndata\r\n0\r\n\r\n", b"data", id="extension"),
        pytest.param(CHUNKED, FIRST + b"0\r\nX-Note: fine\r\n\r\n", b"data", id="trailer"),
    ],
)
def test_a_well_framed_upload_is_stored(server, api, framing, body, data):
    image = api.create()

    assert server.raw_upload(image, framing, body) == 204
    assert api.holds(image, data)


def test_a_refused_upload_leaves_nothing_and_can_be_retried(server, api):
    image, before = api.create("qcow2"), server.data_files()

    assert api.upload(image, noise(MIB)).status == 415
    assert server.data_files() == before
    assert api.upload(image, disk()).status == 204
    assert api.holds(image, disk())


def test_an_early_refusal_reaches_a_client_that_sends_first_and_reads_later(api):
    answer = api.upload(api.uploaded(b"data"), bytes(32 * MIB))

    assert answer.status == 409
    assert "from active to saving" in answer.text


@pytest.mark.parametrize(
    ("chunked", "last_words"),
    [
        pytest.param(False, b"", id="sized"),
        pytest.param(True, b"", id="between chunks"),
        pytest.param(True, b"1000\r\nshort", id="inside a chunk"),
        pytest.param(True, b"10", id="inside a chunk's size"),
        pytest.param(True, b"not hex\r\n", id="wrongly chunked"),
    ],
)
def test_a_client_that_hangs_up_leaves_a_queued_image(server, api, chunked, last_words):
    image, before = api.create(), server.data_files()

    with server.half_upload(image, noise(4 * MIB), chunked=chunked) as connection:
        connection.sendall(last_words)
        connection.shutdown(socket.SHUT_WR)
        until(lambda: api.show(image)["status"] != "saving")

    assert api.show(image)["status"] == "queued"
    assert server.data_files() == before


@pytest.mark.parametrize("encode", [bytes.hex, lambda digest: base64.b64encode(digest).decode()], ids=["hex", "base64"])
def test_content_md5_is_checked(api, encode):
    image, data = api.create(), noise(5000)
    headers = {"Content-MD5": encode(hashlib.md5(data).digest())}

    assert api.upload(image, data[::-1], headers).status == 400
    assert api.upload(image, data, headers).status == 204


def test_part_of_an_upload_is_not_taken_for_the_whole(api):
    image = api.create()

    assert api.upload(image, noise(500), {"Content-Range": "bytes 0-499/1000"}).status == 400
    assert api.show(image)["status"] == "queued"


def test_single_ranges(api):
    image = api.uploaded(data := noise(1000))
    ranges = {"0-0": data[:1], "0-": data, "100-": data[100:], "-10": data[-10:], "990-5000": data[990:]}

    for asked, wanted in ranges.items():
        answer = api.download(image, {"Range": f"bytes={asked}"})
        assert (answer.status, answer.body) == (206, wanted)


def test_a_range_past_the_end_names_the_size(api):
    answer = api.download(api.uploaded(noise(1000)), {"Range": "bytes=1000-"})

    assert (answer.status, answer.headers["Content-Range"]) == (416, "bytes */1000")


def test_an_empty_image_comes_back_empty(api):
    assert api.holds(api.uploaded(b""), b"")


def test_a_name_with_a_colon_can_be_found(api):
    image = api.create(name="debian:13.1")

    assert api.listed("name=" + quote("debian:13.1")) == [image]


def test_the_next_link_keeps_repeated_parameters(api):
    api.create(name="z", tags=["gpu"])
    api.create(name="z", tags=["lts"])
    both = [api.create(name=name, tags=["gpu", "lts"]) for name in "abc"]

    assert api.listed("tag=gpu&tag=lts&limit=2&sort=name:asc") == both


def test_an_image_is_found_by_its_own_creation_time(api):
    image = api.create()

    assert image in api.listed("created_at=eq:" + api.show(image)["created_at"])


def test_malformed_input_is_a_client_error(api):
    answers = [
        api.call("POST", "/v2/images", [1]),
        api.call("POST", "/v2/images", {"name": "\ud83d"}),
        api.patch(api.create(), {"op": "add", "path": 5, "value": "x"}),
        api.get("/v2/images?size_min=" + "9" * 25),
        api.get("/v2/images/%ff%00"),
        api.get("/v2/images", {"X-Openstack-Request-ID": "r" * 65}),
    ]

    assert [answer.status for answer in answers] == [400, 400, 400, 400, 400, 431]


def test_one_of_many_racing_uploads_wins(server, api):
    image, before = api.create(), server.data_files()

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda seed: api.upload(image, noise(4000, seed)).status, range(8)))

    assert sorted(answers) == [204] + [409] * 7
    assert api.holds(image, noise(4000, answers.index(204)))
    assert len(server.data_files() - before) == 1
