"""The staging area takes no more than its budget, from stages or from imports' scratch files."""

import fcntl
import io
import os
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from glance_core import Status, TaskStatus
from glance_core.errors import StoreFull
from glance_core.runtime import staging_budget
from tests.support.client import until
from tests.support.disks import MIB, convert, noise
from tests.support.servers import Server

DATA = noise(3 * MIB)
REFUSAL = "no room for .* staging_max_size"


def budget(size, *steps):
    return {
        "DEFAULT": {"staging_max_size": size},
        "image_import_opts": {"image_import_plugins": f"[{','.join(steps)}]"},
    }


def staged(tmp_path):
    return {path.name for path in (tmp_path / "staging").iterdir()}


def imported(session, image, *arguments):
    return session.tasks.wait(session.imports.start(image, *arguments or ["glance-direct"]).id)


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_stage_fits_to_the_byte_and_an_import_frees_its_room(make_session, queued, tmp_path, is_declared):
    session = make_session(budget(2 * len(DATA)))
    first, second = queued(session.images), queued(session.images)

    def stage(image, data):
        session.imports.stage(image, io.BytesIO(data), size=len(data) if is_declared else None)

    stage(first, DATA)
    with pytest.raises(StoreFull, match=REFUSAL):
        stage(second, DATA + b"!")
    assert (session.images.get(second).status, staged(tmp_path)) == (Status.QUEUED, {first})
    stage(second, DATA)

    assert imported(session, first).status is TaskStatus.SUCCESS
    stage(queued(session.images), DATA)


def test_a_declared_size_is_refused_before_any_data_is_read(make_session, queued):
    session, data = make_session(budget(100)), io.BytesIO(DATA)

    with pytest.raises(StoreFull, match=REFUSAL):
        session.imports.stage(queued(session.images), data, size=len(DATA))
    assert data.tell() == 0


def test_of_racing_stages_as_many_succeed_as_fit(make_session, queued):
    session, together = make_session(budget(3 * len(DATA))), threading.Barrier(10)

    def stage(image):
        together.wait()
        session.imports.stage(image, DATA, size=len(DATA))

    with ThreadPoolExecutor(10) as pool:
        stages = [pool.submit(stage, image) for image in [queued(session.images) for _ in range(10)]]

    assert sorted(type(each.exception()).__name__ for each in stages) == ["NoneType"] * 3 + ["StoreFull"] * 7


def test_a_frozen_workers_lock_only_delays_a_stage(make_session, queued, tmp_path, monkeypatch):
    monkeypatch.setattr(staging_budget, "_LOCK_SECONDS", 0.05)
    session = make_session(budget(10))
    session.imports.stage(queued(session.images), b"12345")
    fcntl.flock(folder := os.open(tmp_path / "staging", os.O_RDONLY), fcntl.LOCK_EX)
    try:
        session.imports.stage(queued(session.images), b"12345")
        with pytest.raises(StoreFull, match=REFUSAL):
            session.imports.stage(queued(session.images), b"1")
    finally:
        os.close(folder)


def test_without_the_option_part_of_the_disk_stays_free(session, queued, monkeypatch):
    disk = SimpleNamespace(f_frsize=1, f_blocks=100 * MIB, f_bavail=5 * MIB + 1000)
    session.imports.stage(queued(session.images), b"first")
    monkeypatch.setattr(os, "statvfs", lambda path: disk)

    with pytest.raises(StoreFull, match=r"1000 are left on its disk.*staging_max_size"):
        session.imports.stage(queued(session.images), DATA[:1001])
    session.imports.stage(queued(session.images), DATA[:1000])


def test_the_refusal_is_413(make_api):
    api = make_api(budget(3))
    image = api.create()

    answer = api.upload(image, b"data", to="stage")

    assert (answer.status, "staging_max_size" in answer.text, api.show(image)["status"]) == (413, True, "queued")


@pytest.mark.slow
@pytest.mark.parametrize("chunked", [False, True])
def test_workers_share_the_budget_and_a_dead_ones_part_returns(tmp_path, chunked):
    config = budget(3 * len(DATA)) | {"recovery": {"lease_seconds": 2}}
    with Server(tmp_path, config, workers=2) as node:
        api, data = node.client, DATA * 2
        image = api.create()
        with node.half_upload(api.create(), data, chunked=chunked, to="stage"):
            until(lambda: any(int(each.read_bytes() or 0) > 2 * MIB for each in tmp_path.glob("staging/.*.claim.*")))
            assert {node.raw_upload(image, {"Content-Length": 7 * MIB}, b"", to="stage") for _ in range(6)} == {413}
            for pid in node.pids()[1:]:
                os.kill(pid, signal.SIGKILL)

        until(lambda: not node.data_files(), 30)
        assert api.upload(image, DATA * 3, to="stage").status == 204


def test_a_claim_ends_with_its_worker_even_if_nobody_removes_it(make_session, queued, tmp_path):
    session = make_session(budget(10))
    (tmp_path / "staging").mkdir(exist_ok=True)
    (tmp_path / f"staging/.purged.{'0' * 32}{staging_budget.CLAIM_SUFFIX}").write_text("10")

    assert session.imports.stage(queued(session.images), b"0123456789").size == 10


@pytest.mark.parametrize(("room", "outcome"), [(2 * MIB, TaskStatus.FAILURE), (4 * MIB, TaskStatus.SUCCESS)])
def test_an_archive_that_is_spooled_counts(make_session, queued, origin, tmp_path, room, outcome):
    session = make_session(budget(room, "image_decompression"))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("disk.raw", DATA)

    task = imported(
        session, queued(session.images), "web-download", {"uri": origin.serve("/disk.zip", archive.getvalue())}
    )

    assert (task.status, "staging_max_size" in task.message) == (outcome, outcome is TaskStatus.FAILURE)
    assert staged(tmp_path) == set()


@pytest.mark.programs
@pytest.mark.parametrize(("room", "outcome"), [(5 * MIB, TaskStatus.FAILURE), (8 * MIB, TaskStatus.SUCCESS)])
def test_a_conversion_needs_room_for_its_data_but_not_its_holes(make_session, tmp_path, room, outcome):
    session = make_session(budget(room, "image_conversion"))
    image = session.images.create(disk_format="qcow2", container_format="bare").id
    session.imports.stage(image, convert(DATA.ljust(32 * MIB, b"\0"), "qcow2"))

    task = imported(session, image)

    assert (task.status, "staging_max_size" in task.message) == (outcome, outcome is TaskStatus.FAILURE)
    assert staged(tmp_path) == set()


def test_a_step_that_reserves_nothing_is_stopped_at_its_checkpoint(make_glance_service, queued):
    class Careless:
        def apply(self, payload, request, workspace):
            workspace.scratch_path().write_bytes(DATA)
            workspace.checkpoint()
            return payload

    glance = make_glance_service(
        {"DEFAULT": {"staging_max_size": MIB}}, import_steps={"careless": lambda _: Careless()}
    )
    session = glance.as_admin()
    session.imports.stage(image := queued(session.images), b"data")

    assert "staging_max_size" in imported(session, image).message
