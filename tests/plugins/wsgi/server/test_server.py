"""glance-api as a process: signals, timeouts and sendfile."""

import http.client
import os
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

from glance_core import Glance
from glance_core.images.sendfile import COPIED_BYTES
from tests.support.client import MEMBER, OCTETS, until
from tests.support.disks import MIB, noise
from tests.support.processes import listens
from tests.support.servers import Server

pytestmark = pytest.mark.slow

DATA = noise(4 * MIB)

WATCH_SENDFILE = """
import os

def sendfile(*arguments, real=os.sendfile):
    sent = real(*arguments)
    with open(os.environ["SENDFILE_LOG"], "a") as log:
        print(sent, file=log)
    return sent

os.sendfile = sendfile
"""
BREAK_SENDFILE = "import os; os.sendfile = lambda *arguments: 1 / 0"


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    """A server that waits a second for its clients, and notes what it gives to sendfile."""
    workdir = tmp_path_factory.mktemp("server")
    (workdir / "sitecustomize.py").write_text(WATCH_SENDFILE)
    server = Server(workdir, {"DEFAULT": {"client_socket_timeout": 1, "threads": 1}})
    yield server.start(PYTHONPATH=str(workdir), SENDFILE_LOG=str(workdir / "sendfile"))
    server.stop()


def status_on_disk(server, image):
    with Glance.from_config(server.etc) as glance:
        return glance.as_admin().images.get(image).status


def begin_get(server, path, seconds=30):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=seconds)
    connection.request("GET", path, None, MEMBER)
    return closing(connection)


def test_sigterm_lets_an_upload_finish_and_takes_no_new_connection(tmp_path):
    with Server(tmp_path, workers=2) as server:
        image = server.client.create()
        with server.half_upload(image, DATA) as connection, begin_get(server, "/versions") as idle:
            idle.getresponse().read()
            server.daemon.process.terminate()
            until(lambda: not listens(server.port))
            connection.sendall(DATA[len(DATA) // 2 :])

            assert connection.recv(12).endswith(b"204")
            connection.close()
            assert server.daemon.process.wait(15) == 0, "an idle connection must not hold up the exit"

    assert status_on_disk(server, image) == "active"
    assert [path.read_bytes() for path in server.data_files()] == [DATA]


@pytest.mark.parametrize(
    ("seconds", "end"),
    [
        pytest.param(1, lambda pid: os.kill(pid, signal.SIGTERM), id="the drain times out"),
        pytest.param(3600, lambda pid: os.killpg(pid, signal.SIGINT), id="Ctrl-C"),
    ],
)
def test_an_upload_that_cannot_finish_is_rolled_back(tmp_path, seconds, end):
    with Server(tmp_path, {"DEFAULT": {"graceful_shutdown_timeout": seconds}}) as server:
        image = server.client.create()
        with server.half_upload(image, DATA):
            end(server.daemon.process.pid)
            assert server.daemon.process.wait(15) == 0

    assert status_on_disk(server, image) == "queued"
    assert not server.data_files()
    assert "Traceback" not in server.log.read_text()


def test_a_silent_uploader_is_told_and_rolled_back(impatient):
    image = impatient.client.create()

    answer = impatient.client.upload(image, b"half", {"Content-Length": "8"})

    assert (answer.status, impatient.client.show(image)["status"]) == (408, "queued")


def test_every_kind_of_silent_client_is_dropped(impatient):
    image = impatient.client.uploaded(bytes(32 * MIB))
    head = "Host: localhost\r\n" + "".join(f"{name}: {value}\r\n" for name, value in MEMBER.items())
    stalls = [
        "GET /v2/ima",
        f"GET /v2/schemas/image HTTP/1.1\r\n{head}Content-Length: 1\r\n\r\n",
        f"GET /v2/images/{image}/file HTTP/1.1\r\n{head}\r\n",
    ]

    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", impatient.port), 10)) for _ in stalls]
        for connection, text in zip(connections, stalls, strict=True):
            connection.sendall(text.encode())
        time.sleep(3)

        for connection in connections:
            with suppress(ConnectionResetError):
                assert sum(map(len, iter(partial(connection.recv, MIB), b""))) < 32 * MIB


def test_stalled_clients_hold_up_only_other_transfers(tmp_path):
    with Server(tmp_path, {"DEFAULT": {"threads": 1}}) as server, ExitStack() as stack:
        stored, waiting = server.client.uploaded(b"data"), server.client.create()
        upload = stack.enter_context(server.half_upload(server.client.create(), bytes(100)))
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(b"GET /v2/ima")
        download = stack.enter_context(begin_get(server, f"/v2/images/{stored}/file"))

        for path in ("/healthcheck", f"/v2/images/{waiting}"):
            with begin_get(server, path, seconds=5) as probe:
                assert probe.getresponse().status == 200
        assert select.select([download.sock], [], [], 0.2)[0] == []
        upload.close()
        assert download.getresponse().read() == b"data"


def test_downloads_and_ranges_go_through_sendfile_on_one_connection(impatient):
    image, log = impatient.client.create(), impatient.workdir / "sendfile"
    path = f"/v2/images/{image}/file"
    log.write_text("")
    data = DATA + bytes(COPIED_BYTES)  # the end of a whole image is copied, and so is its first chunk

    with closing(http.client.HTTPConnection("127.0.0.1", impatient.port, timeout=30)) as connection:
        for method, body, headers, expected in (
            ("PUT", data, OCTETS, b""),
            ("GET", None, {"Range": "bytes=10-109"}, DATA[10:110]),
            ("GET", None, {}, data),
        ):
            connection.request(method, path, body, MEMBER | headers)
            assert connection.getresponse().read() == expected

    until(lambda: sum(map(int, log.read_text().split())) == len(DATA) - MIB + 100)


def test_a_head_that_is_not_http_gets_400(impatient):
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=30) as connection:
        connection.sendall(b"GET /v2/images HTTP/1.1\r\nHost: a\r\nContent-Length: many\r\n\r\n")

        assert connection.recv(12).endswith(b"400")


def test_one_connection_serves_requests_that_come_at_once_after_a_pause_and_pipelined(tmp_path):
    request = b"GET /versions HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with (
        Server(tmp_path) as server,
        socket.create_connection(("127.0.0.1", server.port), timeout=30) as client,
        client.makefile("rb") as answers,
    ):
        for pause, count in ((0, 1), (0, 1), (0.1, 1), (0, 3), (0, 1)):
            time.sleep(pause)
            client.sendall(request * count)
            for _ in range(count):
                assert answers.readline() == b"HTTP/1.1 200 OK\r\n"
                assert b"versions" in answers.read(int(http.client.parse_headers(answers)["Content-Length"]))


def test_clients_that_are_slow_to_hang_up_hold_up_nobody(impatient):
    with ExitStack() as stack:
        for _ in range(10):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", impatient.port), timeout=5))
            client.sendall(b"GET /versions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        time.sleep(0.3)

        with begin_get(impatient, "/healthcheck", seconds=5) as probe:
            assert probe.getresponse().status == 200


def test_an_answer_that_broke_off_does_not_cut_the_drain_short(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BREAK_SENDFILE)
    server = Server(tmp_path).start(PYTHONPATH=str(tmp_path))
    with ExitStack() as stack:
        stack.callback(server.stop)
        path = f"/v2/images/{server.client.uploaded(DATA + bytes(COPIED_BYTES))}/file"
        with begin_get(server, path) as download, pytest.raises(http.client.IncompleteRead):
            download.getresponse().read()
        connection = stack.enter_context(server.half_upload(server.client.create(), DATA))
        server.daemon.process.terminate()
        until(lambda: not listens(server.port))
        time.sleep(0.3)
        connection.sendall(DATA[len(DATA) // 2 :])

        assert connection.recv(12).endswith(b"204")


def test_ctrl_c_also_ends_an_upload_that_begins_after_it(tmp_path):
    with Server(tmp_path) as server, begin_get(server, "/versions") as kept:
        image = server.client.create()
        kept.getresponse().read()
        time.sleep(0.1)
        os.killpg(server.daemon.process.pid, signal.SIGINT)
        until(lambda: not listens(server.port))
        with suppress(ConnectionError):
            kept.request("PUT", f"/v2/images/{image}/file", b"half", MEMBER | OCTETS | {"Content-Length": "8"})

        assert server.daemon.process.wait(15) == 0

    assert status_on_disk(server, image) == "queued"


def test_a_refused_client_that_trickles_its_body_gives_up_its_transfer_slot(impatient):
    image = impatient.client.uploaded(b"data")
    head = f"PUT /v2/images/{image}/file HTTP/1.1\r\nHost: a\r\nContent-Length: {MIB}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=30) as client, ThreadPoolExecutor() as pool:
        client.sendall(head.encode())
        assert client.recv(12).endswith(b"401")
        download = pool.submit(impatient.client.holds, image, b"data")
        for _ in range(100):
            with suppress(OSError):
                client.sendall(b"x")
            if wait([download], 0.2).done:
                break
        was_served = download.done()
        client.close()

    assert was_served
    assert download.result()
