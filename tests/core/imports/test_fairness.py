"""Imports of several projects, and mirrors that hold a thread and send next to nothing."""

import gc
import itertools
import lzma
import socket
import threading
import time
from contextlib import ExitStack

import pytest
from backports import zstd

from glance_core import Budget, Caller, Glance
from glance_core.errors import LimitExceeded
from glance_core.fetch import resume
from glance_core.runtime.budget import turns_of
from tests.support.client import until
from tests.support.disks import MIB, noise
from tests.support.origin import reply

DATA = noise(100_000)
ONE_THREAD = {"wsgi": {"task_pool_threads": 1}}
STARTS = {
    "head": b"HTTP/1.1 200 OK\r\nX-Slow: ",
    "body": b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n",
    "body of no length": b"HTTP/1.1 200 OK\r\n\r\n",
    "size of a chunk": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;",
}


@pytest.fixture
def slow_url(origin):
    """A function that returns the URL of a server which holds a download up at that point."""

    def trickle(handler, start):
        handler.wfile.write(start)
        while not origin.released.wait(0.05):
            handler.wfile.write(b"x")

    def url(where):
        if where in STARTS:
            return origin.serve("/slow", lambda handler: trickle(handler, STARTS[where]))
        if where == "silence":
            return origin.serve("/slow", lambda handler: origin.released.wait(60))
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
        if where == "connect":
            stack.enter_context(socket.create_connection(address))  # it fills the backlog
        return f"https://127.0.0.1:{address[1]}/slow"

    with ExitStack() as stack:
        yield url


def start(session, url):
    image = session.images.create(disk_format="raw", container_format="bare")
    return session.imports.start(image, "web-download", {"uri": url})


def test_one_projects_slow_imports_leave_room_for_another_and_all_end(make_session, member, origin):
    session = make_session({"wsgi": {"task_pool_threads": 4}})
    slow = [start(session, origin.trickling("/slow", DATA)) for _ in range(8)]
    other = member(session.glance, "p2")

    assert other.tasks.wait(start(other, origin.serve("/disk", DATA)), timeout=10).status == "success"
    assert sum(handler.path == "/slow" for handler in origin.seen) <= 3
    origin.released.set()
    assert [session.tasks.wait(task, timeout=10).status for task in slow] == ["success"] * 8


@pytest.mark.parametrize("where", [*STARTS, "silence", "connect", "handshake"])
@pytest.mark.parametrize("stop", ["cancel", "delete"])
def test_a_stopped_import_frees_its_thread_at_once(make_session, origin, slow_url, where, stop):
    session = make_session(ONE_THREAD)
    slow, following = start(session, slow_url(where)), start(session, origin.serve("/disk", DATA))
    time.sleep(0.2)
    began = time.monotonic()

    (session.imports.cancel if stop == "cancel" else session.images.delete)(slow.image_id)

    assert session.tasks.wait(following, timeout=5).status == "success"
    assert time.monotonic() - began < 5


def test_an_import_that_another_worker_cancels_frees_its_thread(make_session, origin, slow_url, tmp_path):
    session = make_session(ONE_THREAD)
    slow, following = start(session, slow_url("head")), start(session, origin.serve("/disk", DATA))
    until(lambda: origin.seen)

    with Glance.from_config(tmp_path / "etc") as elsewhere:
        elsewhere.as_admin().imports.cancel(slow.image_id)

    assert session.tasks.wait(following, timeout=5).status == "success"


def test_a_waiting_import_ends_at_once_when_its_image_is_deleted(make_session, origin):
    session = make_session(ONE_THREAD)
    start(session, origin.trickling("/slow", DATA))
    waiting = start(session, origin.serve("/disk", DATA))

    session.images.delete(waiting.image_id)

    task = session.glance.as_admin().tasks.get(waiting.id)
    assert (task.status, task.message) == ("failure", "The image was deleted.")
    origin.released.set()


def test_closing_rolls_back_running_and_waiting_imports(make_session, slow_url, tmp_path):
    session, threads = make_session(ONE_THREAD), threading.active_count()
    tasks = [start(session, slow_url("head")) for _ in range(20)]
    assert threading.active_count() < threads + 10

    session.glance.close(0)

    with Glance.from_config(tmp_path / "etc") as glance:
        after = glance.as_admin()
        outcomes = {(after.tasks.get(task.id).message, after.images.get(task.image_id).status) for task in tasks}
    assert outcomes == {("The service was shut down.", "queued")}


@pytest.mark.parametrize("where", STARTS)
def test_a_mirror_below_the_minimum_rate_is_given_up(make_session, slow_url, where):
    session = make_session({"import_download": {"timeout": 1}})

    task = session.tasks.wait(start(session, slow_url(where)), timeout=10)

    assert task.status == "failure"
    assert "127.0.0.1 is too slow: it sends less than 4096 bytes a second ([import_download] min_rate)" in task.message


def test_a_mirror_that_hangs_up_after_every_few_bytes_is_given_up(make_session, origin, monkeypatch):
    monkeypatch.setattr(resume, "FIRST_PAUSE", 0.2)
    session = make_session({"import_download": {"timeout": 1}})
    url = origin.serve("/disk", lambda handler: reply(handler, DATA, headers={"ETag": '"a"'}, cut=5))

    assert "is too slow" in session.tasks.wait(start(session, url), timeout=20).message


@pytest.mark.parametrize(("min_rate", "step"), [(4096, 4000), (0, 1)])
def test_a_mirror_that_is_slow_but_fast_enough_may_take_its_time(make_session, origin, min_rate, step):
    def in_steps(handler):
        reply(handler, DATA, cut=0)
        for first, last in itertools.pairwise([*range(0, 6 * step, step), len(DATA)]):
            time.sleep(0.3)
            handler.wfile.write(DATA[first:last])

    session = make_session({"import_download": {"timeout": 1, "min_rate": min_rate}})

    assert session.tasks.wait(start(session, origin.serve("/disk", in_steps)), timeout=10).status == "success"


def packed(kind, data, window_log):
    if kind == "zstd":
        encoder = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
        return encoder.compress(data) + encoder.flush()
    method = {"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 1 << window_log}
    return lzma.compress(data, filters=[method])


@pytest.mark.parametrize("kind", ["xz", "zstd"])
def test_a_window_that_is_larger_than_the_memory_budget_is_refused(make_session, origin, kind):
    session, data = make_session({"DEFAULT": {"memory_budget": 40 * MIB}}), DATA * 40
    fitting, large = (origin.serve(f"/{log}", packed(kind, data, log)) for log in (25, 26))
    served = session.glance.acting_as(Caller(project_id="p1", roles={"member"}), while_waiting=lambda: None)
    cause = "The data needs 64 MiB of memory, and this server's memory_budget is 40 MiB."

    assert session.tasks.wait(start(session, fitting), timeout=10).status == "success"
    assert session.tasks.wait(start(session, large), timeout=10).message == cause
    with pytest.raises(LimitExceeded, match=cause):
        served.images.upload(
            served.images.create(disk_format="vhd", container_format="compressed"), origin.routes["/26"]
        )


def test_imports_unpack_in_turn_when_their_windows_do_not_fit_together(make_session, origin):
    def all_but_the_end(handler):
        reply(handler, body, cut=len(body) - 8)
        origin.released.wait(30)
        handler.wfile.write(body[-8:])

    session, body = make_session({"DEFAULT": {"memory_budget": 100 * MIB}}), packed("xz", noise(8 * MIB), 26)
    tasks = [start(session, origin.serve("/disk", all_but_the_end)) for _ in range(3)]

    def progress():
        return sorted(session.glance.as_admin().tasks.get(task.id).bytes_done or 0 for task in tasks)

    until(lambda: progress()[-1] > 7 * MIB)
    time.sleep(1.2)
    assert progress()[1] <= 3 * MIB
    origin.released.set()
    assert [session.tasks.wait(task, timeout=20).status for task in tasks] == ["success"] * 3


def test_a_download_that_is_collected_ends_its_turn_on_another_thread(make_session):
    session = make_session({"DEFAULT": {"threads": 1}})
    image = session.images.upload(session.images.create(disk_format="raw", container_format="bare"), DATA)
    served = session.glance.acting_as(Caller(project_id="p1", roles={"admin", "member"}), while_waiting=lambda: None)
    forgotten = [served.images.download(image)]
    forgotten.append(forgotten)

    def collect():
        with turns_of(session.glance.context.shared(Budget))._lock:  # the collector may run at any allocation
            gc.collect()

    del forgotten
    (collector := threading.Thread(target=collect, daemon=True)).start()
    collector.join(10)

    assert not collector.is_alive()
    with served.images.download(image) as data:
        assert data.read() == DATA
