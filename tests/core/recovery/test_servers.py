"""Real servers that are killed, run out of room, or are told to cancel."""

import os
import resource
import signal
import time

import pytest

from tests.support.client import identity, until
from tests.support.origin import LOOPBACK_ALLOWED, reply
from tests.support.servers import Server, Uwsgi

pytestmark = pytest.mark.slow

DATA = os.urandom(4 << 20)
QUICK = LOOPBACK_ALLOWED | {"recovery": {"lease_seconds": 2}}


def start_import(client, image, method, **more):
    answer = client.call("POST", f"/v2/images/{image}/import", {"method": {"name": method, **more}})
    assert answer.status == 202, answer.text


def tasks(client, image):
    return client.get(f"/v2/images/{image}/tasks").json["tasks"]


def cancel(client, image):
    return client.call("POST", f"/v2/images/{image}/actions/cancel-import")


@pytest.fixture
def stalling(origin):
    """The URL of data whose second half comes only once `origin.released` is set."""

    def stall(handler):
        reply(handler, DATA, cut=len(DATA) // 2)
        origin.released.wait()
        handler.wfile.write(DATA[len(DATA) // 2 :])

    return origin.serve("/stalling", stall)


@pytest.mark.parametrize("kind", [Server, Uwsgi])
def test_a_restarted_server_undoes_what_was_running_and_keeps_what_was_staged(tmp_path, stalling, kind):
    with kind(tmp_path, QUICK) as server:
        client = server.client
        uploading, staging, importing, staged = (client.create() for _ in range(4))
        assert client.upload(staged, DATA, to="stage").status == 204
        start_import(client, importing, "web-download", uri=stalling)
        with server.half_upload(uploading, DATA), server.half_upload(staging, DATA, to="stage"):
            until(lambda: len(server.data_files()) == 5)  # one is the claim of the stage
            server.stop(signal.SIGKILL)
        server.start()

        until(lambda: {client.show(each)["status"] for each in (uploading, staging, importing)} == {"queued"})

        (task,) = until(lambda: [each for each in tasks(client, importing) if each["status"] == "failure"])
        assert "worker that ran this task died" in task["message"]
        assert server.data_files() == {tmp_path / "staging" / staged}
        start_import(client, staged, "glance-direct")
        for image in (uploading, staging, importing):
            assert client.upload(image, DATA).status == 204
        until(lambda: all(client.holds(image, DATA) for image in (uploading, staging, importing, staged)))


def test_a_slow_client_keeps_its_upload(tmp_path):
    with (
        Server(tmp_path, QUICK, workers=2) as server,
        server.half_upload(image := server.client.create(), DATA) as half,
    ):
        time.sleep(4)
        half.sendall(DATA[len(DATA) // 2 :])

        assert half.recv(12) == b"HTTP/1.1 204"
        assert server.client.holds(image, DATA)


def test_an_import_into_a_full_store_says_so_and_can_be_repeated(tmp_path, origin):
    with Server(tmp_path, QUICK) as server:
        client, url = server.client, origin.serve("/disk", DATA)
        image = client.create()
        server.limit_files(1 << 20)

        start_import(client, image, "web-download", uri=url)

        until(lambda: tasks(client, image)[0]["status"] == "failure")
        assert "The file store cannot write the data" in tasks(client, image)[0]["message"]
        assert (client.upload(image, DATA[: 1 << 20] + b"1").status, server.data_files()) == (413, set())
        server.limit_files(resource.RLIM_INFINITY)
        start_import(client, image, "web-download", uri=url)
        until(lambda: client.holds(image, DATA))


def test_any_node_cancels_an_import_at_once(tmp_path, origin, stalling):
    shared = {"database": {"connection": f"sqlite:///{tmp_path}/glance.sqlite"}} | LOOPBACK_ALLOWED
    shared |= {"store1": {"filesystem_store_datadir": tmp_path / "store1"}}
    with Server(tmp_path, shared) as runner, Server(tmp_path / "other", shared) as other:
        client, image = other.client, other.client.create()
        assert "no import to cancel" in cancel(client, image).text
        start_import(runner.client, image, "web-download", uri=stalling)
        until(lambda: tasks(client, image)[0]["message"] == f"Copied {len(DATA) // 2} of {len(DATA)} bytes")
        assert cancel(client.acting_as(identity("stranger")), image).status == 404
        assert cancel(client.acting_as(identity("p1", "reader")), image).status == 403

        assert cancel(client, image).status == 204

        assert (client.show(image)["status"], runner.data_files()) == ("queued", set())
        assert cancel(client, image).status == 409
        assert client.upload(image, b"instead").status == 204
        origin.released.set()
        runner.stop()  # which waits for the cancelled job
        assert [(each["status"], each["message"]) for each in tasks(client, image)] == [
            ("failure", "The import was cancelled.")
        ]
        assert client.holds(image, b"instead")
        assert len(runner.data_files()) == 1
