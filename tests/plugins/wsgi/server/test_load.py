"""glance-api while one project, or a burst of connections, asks for more than there is."""

import http.client
import resource
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from glance_plugins.wsgi.server.capacity import default_workers
from tests.support.client import MEMBER, OCTETS, identity, until
from tests.support.disks import MIB, noise
from tests.support.origin import LOOPBACK_ALLOWED
from tests.support.servers import Server, Uwsgi

pytestmark = pytest.mark.slow

OTHER = identity("p2")
DATA = noise(16 * MIB)
# As a plugin might. The worker then runs short of descriptors before it holds as many connections as it may.
LEAK_DESCRIPTORS = "import os; [os.open(os.devnull, os.O_RDONLY) for _ in range(120)]"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def send(stack):
    """A function that sends a request's head and reads nothing."""

    def send(server, method, path, headers=MEMBER):
        connection = stack.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(30)
        connection.connect(("127.0.0.1", server.port))
        head = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "a", **headers}.items())
        connection.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode())
        return connection

    return send


def answered(connections):
    poller = select.poll()
    for connection in connections:
        poller.register(connection, select.POLLIN)
    return len(poller.poll(0))


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def serves_another_project(server):
    other = server.client.acting_as(OTHER)
    began = time.monotonic()
    return other.holds(other.uploaded(b"data"), b"data") and time.monotonic() - began < 15


def limited(soft, hard):
    class Limited(Server):
        def command(self):
            return ["sh", "-c", f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@"', "sh", *super().command()]

    return Limited


def test_unread_downloads_and_anonymous_requests_leave_room_for_another_project(tmp_path, stack, send):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    server = stack.enter_context(Server(tmp_path, {"DEFAULT": {"memory_budget": 1 << 30}}))
    path = f"/v2/images/{server.client.uploaded(DATA)}/file"
    stalled = [send(server, "GET", path) for _ in range(140)]
    until(lambda: answered(stalled) == 96, 30)

    anonymous = [send(server, "GET", path, {}) for _ in range(1000)]

    assert {answer(each).status for each in anonymous} == {401}
    assert server.client.get("/healthcheck").status == 200
    assert serves_another_project(server)
    assert answered(stalled) == 96


def test_one_projects_many_downloads_are_all_served_in_turn(tmp_path):
    with Server(tmp_path, {"DEFAULT": {"threads": 4}}) as server, ThreadPoolExecutor(200) as pool:
        image = server.client.uploaded(data := DATA[: 2 * MIB])

        assert all(pool.map(lambda _: server.client.download(image).body == data, range(200)))


def test_a_wait_has_a_deadline_and_changes_nothing(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path, {"DEFAULT": {"threads": 1, "transfer_wait_timeout": 1}}))
    stored, queued = server.client.uploaded(DATA), server.client.create()
    assert answer(send(server, "GET", f"/v2/images/{stored}/file")).status == 200

    for late in (
        server.client.download(stored),
        *(server.client.upload(queued, b"a", to=to) for to in ("file", "stage")),
    ):
        assert (late.status, late.headers["Retry-After"]) == (503, "10")
        assert "could begin for 1 s" in late.text
    assert server.client.show(queued)["status"] == "queued"
    assert server.client.call("HEAD", f"/v2/images/{stored}/file").status == 200


def test_a_wait_outlasts_its_deadline_behind_a_download_that_gets_on(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path, {"DEFAULT": {"threads": 1, "transfer_wait_timeout": 2}}))
    path = f"/v2/images/{server.client.uploaded(bytes(256 * MIB))}/file"
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
        head = "".join(f"{name}: {value}\r\n" for name, value in MEMBER.items())
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\n{head}\r\n".encode())
        running, waiting = answer(connection), send(server, "GET", path)
        while running.read(MIB):
            time.sleep(0.012)

    assert answer(waiting).status == 200


def test_documents_that_stall_do_not_keep_a_worker_full(tmp_path, stack, send):
    server = stack.enter_context(limited(128, 128)(tmp_path))
    image = server.client.create()
    upload = stack.enter_context(server.half_upload(image, DATA))
    declared = MEMBER | {"Content-Type": "application/json", "Content-Length": 100}
    stalled = [send(server, *each, declared) for each in [("POST", "/v2/images"), ("GET", f"/v2/images/{image}")] * 45]

    assert serves_another_project(server)
    until(lambda: answered(stalled[:2]) == 2)
    upload.sendall(DATA[len(DATA) // 2 :])
    assert answer(upload).status == 204


def test_answers_that_a_stranger_never_reads_do_not_keep_a_worker_full(tmp_path, stack, send):
    server = stack.enter_context(limited(48, 48)(tmp_path))
    for _ in range(8):
        connection = send(server, "GET", "/", {})
        connection.setblocking(False)
        with suppress(BlockingIOError):
            connection.sendall(b"GET / HTTP/1.1\r\nHost: %b\r\n\r\n" % (b"a" * 30_000) * 20)

    assert answer(send(server, "GET", "/healthcheck", {})).status == 200


def test_a_head_is_limited_as_a_whole(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path))
    heads = [MEMBER | {f"X-{number}": "a" * 60_000 for number in range(count)} for count in (1, 2)]

    assert [answer(send(server, "GET", "/v2/images", head)).status for head in heads] == [200, 431]


def test_one_projects_large_bodies_take_only_so_much_memory(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path))
    declared, large = MEMBER | {"Content-Type": "application/json", "Content-Length": 2 * MIB}, "a" * 60_000
    stalled = [send(server, "POST", "/v2/images", declared) for _ in range(20)]
    for connection in stalled:
        connection.sendall(b" " * (2 * MIB - 1))
    until(lambda: answered(stalled) >= 4)

    assert {answer(each).status for each in stalled if answered([each])} == {503}
    assert server.client.call("POST", "/v2/images", {}).status == 201
    assert server.client.acting_as(OTHER).call("POST", "/v2/images", {"note": large}).status == 201
    for connection in stalled:
        connection.close()
    many = {f"note{number}": large for number in range(30)}
    until(lambda: server.client.call("POST", "/v2/images", many).status == 201)


@pytest.mark.parametrize("kind", [Server, Uwsgi])
def test_a_wait_notices_a_hang_up(tmp_path, stack, send, kind):
    server = stack.enter_context(kind(tmp_path, {"DEFAULT": {"threads": 1}}))
    path = f"/v2/images/{server.client.uploaded(DATA)}/file"
    connections = [send(server, "GET", path) for _ in range(4)]
    time.sleep(1)
    waiting = [each for each in connections if not answered([each])]

    for connection in waiting:
        connection.close()

    assert len(waiting) >= 2
    until(lambda: server.log.read_text().count("hung up while the request waited") == len(waiting), 5)


def test_a_download_that_waited_obeys_what_happened_meanwhile(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path, {"DEFAULT": {"threads": 1}}))
    image, upload = server.client.uploaded(b"data"), server.half_upload(server.client.create(), DATA)
    waiting = send(server, "GET", f"/v2/images/{image}/file")
    assert server.client.call("POST", f"/v2/images/{image}/actions/deactivate").status == 204

    upload.close()

    assert answer(waiting).status == 403


def test_uploads_beyond_the_memory_budget_wait_and_then_succeed(tmp_path, stack, send):
    server = stack.enter_context(Server(tmp_path, {"DEFAULT": {"memory_budget": 64 * MIB}}))
    images, headers = [server.client.create() for _ in range(6)], MEMBER | OCTETS | {"Content-Length": len(DATA)}
    uploads = [send(server, "PUT", f"/v2/images/{image}/file", headers) for image in images]
    until(lambda: len(server.client.listed("status=saving")) == 2)

    assert serves_another_project(server)
    assert len(server.client.listed("status=saving")) == 2
    with ThreadPoolExecutor(len(uploads)) as pool:
        assert set(pool.map(lambda each: each.sendall(DATA) or answer(each).status, uploads)) == {204}


def test_the_soft_limit_on_open_files_is_raised(tmp_path):
    with limited(256, 4096)(tmp_path) as server:
        assert resource.prlimit(until(lambda: server.pids()[1:])[0], resource.RLIMIT_NOFILE) == (4096, 4096)


def test_with_few_descriptors_it_admits_only_what_fits(tmp_path, stack, send):
    server = stack.enter_context(limited(256, 256)(tmp_path))
    image, path = server.client.create(), f"/v2/images/{server.client.uploaded(DATA)}/file"
    upload = stack.enter_context(server.half_upload(image, DATA))
    downloads = [send(server, "GET", path) for _ in range(150)]
    for _ in range(200):
        stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))

    assert serves_another_project(server)
    upload.sendall(DATA[len(DATA) // 2 :])
    assert answer(upload).status == 204
    assert {answer(each).status for each in downloads if answered([each])} == {200, 503}
    assert "Too many open files" not in server.log.read_text()


def test_a_worker_outlives_a_shortage_of_descriptors(tmp_path, origin):
    (tmp_path / "sitecustomize.py").write_text(LEAK_DESCRIPTORS)
    server = Server(tmp_path, LOOPBACK_ALLOWED).start(PYTHONPATH=str(tmp_path))
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        stack.callback(server.stop)
        client, imported, uploaded = server.client, server.client.create(), server.client.create()
        method = {"name": "web-download", "uri": origin.trickling("/disk", DATA)}
        assert client.call("POST", f"/v2/images/{imported}/import", {"method": method}).status == 202
        until(lambda: origin.seen)
        with server.half_upload(uploaded, DATA) as upload:
            until(lambda: len(server.data_files()) == 2)
            worker = server.pids()[1]
            before = resource.prlimit(worker, resource.RLIMIT_NOFILE)
            resource.prlimit(worker, resource.RLIMIT_NOFILE, (100, before[1]))
            probe = pool.submit(client.get, "/healthcheck")
            until(lambda: "New connections have to wait" in server.log.read_text())
            resource.prlimit(worker, resource.RLIMIT_NOFILE, before)

            assert probe.result().status == 200
            upload.sendall(DATA[len(DATA) // 2 :])
            assert answer(upload).status == 204
        origin.released.set()
        until(lambda: client.show(imported)["status"] == "active")
        assert server.pids()[1] == worker


@pytest.mark.parametrize(("mib", "workers"), [(256, 1), (1024, 2), (65536, 8)])
def test_there_are_no_more_workers_than_the_memory_takes(monkeypatch, mib, workers):
    monkeypatch.setattr("os.cpu_count", lambda: 64)

    assert default_workers(mib * MIB) == workers
