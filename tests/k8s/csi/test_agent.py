"""The transfer agent as a process, on a file that is longer than the image."""

import hashlib
import http.client
import resource
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest

from glance_core.errors import StoreFull, StoreUnavailable
from glance_k8s.csi.credentials import new_credentials
from glance_k8s.csi.wire import Exchange, Peer
from tests.support.disks import MIB, noise
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import BIN

OLD = noise(2 * MIB)
LENGTH = MIB + 5


class Agent:
    def __init__(self, folder, *flags, length=LENGTH, idle=120):
        self.device, self.port, files = folder / "device", free_port(), new_credentials()
        for name, content in {"device": OLD, **files}.items():
            (folder / name).write_bytes(content)
        self.token, self.tls = files["token"].decode(), trusting(files)
        command = [BIN / "glance-csi-agent", f"--device={self.device}", f"--length={length}", f"--port={self.port}"]
        command += ["--address=127.0.0.1", f"--credentials={folder}", f"--idle-seconds={idle}", *flags]
        self.daemon = Daemon(command, folder / "log", lambda: listens(self.port))

    def connect(self):
        return closing(http.client.HTTPSConnection("127.0.0.1", self.port, timeout=30, context=self.tls))

    def call(self, method="GET", path="/data", body=None, **headers):
        with self.connect() as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {self.token}", **headers})
            answer = connection.getresponse()
            return answer.status, answer.read()

    def put(self, length, **changes):
        peer = {"title": "agent", "host": "127.0.0.1", "port": self.port, "tls": self.tls, "token": self.token}
        return closing(Exchange(Peer(**peer | changes, seconds=30), "PUT", "/data", {"Content-Length": length}))

    def close(self):
        self.daemon.stop()


def trusting(files):
    tls = ssl.create_default_context(cadata=files["tls.crt"].decode())
    tls.check_hostname = False
    return tls


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with closing(Agent(tmp_path_factory.mktemp("agent"))) as agent:
        yield agent


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(closing(Agent(tmp_path, *flags, **options)))


@pytest.mark.parametrize(
    ("span", "start", "end"),
    [("0-0", 0, 1), ("3-", 3, LENGTH), (f"{LENGTH - 1}-{LENGTH}", LENGTH - 1, LENGTH), (f"7-{10**19}", 7, LENGTH)],
)
def test_a_range_ends_with_the_image(reader, span, start, end):
    assert reader.call(Range=f"bytes={span}") == (206, OLD[start:end])


@pytest.mark.parametrize(
    "span", [f"{LENGTH}-", f"{LENGTH + 9}-{LENGTH + 20}", "5-4", "-5", "0-1,4-5", "9" * 5000 + "-"]
)
def test_other_ranges_are_refused(reader, span):
    assert reader.call(Range=f"bytes={span}")[0] == 416


def test_the_data_and_its_digest_leave_out_the_rest_of_the_device(reader):
    assert reader.call() == (200, OLD[:LENGTH])
    assert reader.call(path="/sha256")[1].split() == [hashlib.sha256(OLD[:LENGTH]).hexdigest().encode()]


@pytest.mark.parametrize("authorization", ["", "Bearer ", "Bearer wrong", "Bearer é"])
@pytest.mark.parametrize("path", ["/data", "/sha256"])
def test_nothing_is_served_without_the_token(reader, path, authorization):
    assert reader.call(path=path, Authorization=authorization) == (401, b"the token is wrong")


def test_the_log_has_no_token(reader):
    reader.call()

    assert "GET /data" in (log := reader.daemon.log.read_text())
    assert reader.token not in log


def test_a_reader_takes_no_data(reader):
    assert reader.call("PUT", body=bytes(LENGTH))[0] == 405
    assert reader.device.read_bytes() == OLD


def test_a_silent_connection_holds_up_nobody(reader):
    with socket.create_connection(("127.0.0.1", reader.port)):
        assert reader.call(Range="bytes=0-0")[0] == 206


def test_the_store_talks_to_no_agent_with_another_certificate(reader):
    with pytest.raises(StoreUnavailable, match="certificate that is not trusted"):
        reader.put(LENGTH, tls=trusting(new_credentials()))


def test_a_writer_takes_exactly_the_image(start):
    agent, data = start("--writable"), noise(LENGTH, seed=2)

    assert agent.call("PUT", body=data + b"x")[0] == 400
    assert agent.call("PUT", body=data)[0] == 204
    assert agent.device.read_bytes() == data + OLD[LENGTH:]


@pytest.mark.parametrize("cause", ["small volume", "no room half-way"])
def test_the_store_learns_of_a_full_volume_while_it_is_still_sending(start, cause):
    length = 1 << 40 if cause == "small volume" else 2 * MIB
    agent = start("--writable", length=length)
    resource.prlimit(agent.daemon.process.pid, resource.RLIMIT_FSIZE, (MIB // 2, MIB // 2))

    def send_all(exchange):
        for _ in range(length // MIB):
            exchange.send(OLD[:MIB])
        exchange.expect_success()

    with agent.put(length) as exchange, pytest.raises(StoreFull):
        send_all(exchange)


def test_a_volume_shorter_than_its_image_is_not_served(start):
    assert start(length=3 * MIB).call() == (500, b"the volume is shorter than the image")


def test_it_exits_when_idle_but_not_during_a_slow_transfer(start):
    agent = start("--writable", length=2, idle=2)
    with agent.put(2) as exchange:
        exchange.send(b"a")
        time.sleep(2.5)
        exchange.send(b"b")
        exchange.expect_success()

    assert agent.daemon.process.wait(30) == 0


def test_it_needs_only_the_standard_library():
    code = "import sys; old = set(sys.modules); import glance_k8s.csi.agent; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"glance_k8s"}
