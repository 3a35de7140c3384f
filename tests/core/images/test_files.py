"""Paths and progress: uploading and staging from a file, and saving to one."""

import os
import resource
import threading
from dataclasses import replace

import pytest

from glance_core.errors import DataNotFound, Invalid, LimitExceeded, StoreUnavailable
from tests.support.client import until
from tests.support.disks import MIB, noise

DATA = noise(2 * MIB + 5)
STEPS = [(0, len(DATA)), (MIB, len(DATA)), (2 * MIB, len(DATA)), (len(DATA), len(DATA))]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine").mkdir()
    return tmp_path / "mine"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my disk.raw").write_bytes(DATA)
    return tmp_path / "my disk.raw"


@pytest.fixture(params=["upload", "stage"])
def send(request, session):
    return session.images.upload if request.param == "upload" else session.imports.stage


def test_a_path_is_sent_with_progress(session, send, queued, file):
    seen = []

    image = send(queued(session.images), file, progress=lambda *step: seen.append(step))

    assert (image.size, seen) == (len(DATA), STEPS)


def test_the_total_is_none_until_the_data_has_shown_it(session, send, queued):
    of_stream, of_bytes = [], []

    send(queued(session.images), iter([b"da", b"ta"]), progress=lambda *step: of_stream.append(step))
    send(queued(session.images), b"data", progress=lambda *step: of_bytes.append(step))

    assert (of_stream, of_bytes) == ([(0, None), (4, None), (4, 4)], [(0, 4), (4, 4)])


def test_a_pipe_is_not_taken_for_an_empty_file(session, send, queued, folder):
    os.mkfifo(pipe := folder / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[DATA]).start()

    assert send(queued(session.images), pipe).size == len(DATA)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "No such file"), (".", "Is a directory"), ("a\0b", "null byte"), (None, "pathlib.Path")],
)
def test_what_cannot_be_read_is_named_and_leaves_the_image_queued(session, send, queued, folder, name, cause):
    image_id = queued(session.images)

    with pytest.raises(Invalid, match=cause):
        send(image_id, folder / name if name else "disk.raw")
    assert session.images.get(image_id).status == "queued"


def cancelling(done, total):
    if done == total:
        raise KeyboardInterrupt


def test_an_error_of_the_callback_cancels_even_at_the_end(session, send, queued, file):
    image_id = queued(session.images)

    with pytest.raises(KeyboardInterrupt):
        send(image_id, file, progress=cancelling)
    assert session.images.get(image_id).status == "queued"


@pytest.mark.parametrize("data", [DATA, b""], ids=["data", "empty"])
def test_a_saved_file_appears_only_when_it_is_whole(images, stored, folder, data):
    target, seen = folder / ("d" * 255), []

    image = images.save(stored(images, data), str(target), progress=lambda *step: seen.append((step, target.exists())))

    assert (image.size, target.read_bytes(), list(folder.iterdir())) == (len(data), data, [target])
    assert seen == [(step, False) for step in (STEPS if data else [(0, 0)])]


def test_saving_replaces_the_file_behind_a_link_and_keeps_its_mode(images, stored, folder):
    (folder / "old").touch(0o600)
    (folder / "link").symlink_to("old")

    images.save(stored(images, DATA), folder / "link")

    assert (folder / "link").is_symlink()
    assert ((folder / "old").read_bytes(), (folder / "old").stat().st_mode & 0o777) == (DATA, 0o600)


@pytest.mark.parametrize("fields", [{}, {"os_hash_algo": None, "os_hash_value": None}], ids=["sha512", "only md5"])
def test_damaged_data_leaves_the_old_file(glance, images, stored, folder, tmp_path, fields):
    image_id = stored(images, DATA)
    glance._assembly.repository.images.update(image_id, lambda image: replace(image, **fields))
    (tmp_path / "store1" / image_id).write_bytes(DATA[:-1] + b"!")
    (folder / "disk").write_bytes(b"old")

    with pytest.raises(StoreUnavailable, match="is damaged"):
        images.save(image_id, folder / "disk")

    assert {each.name: each.read_bytes() for each in folder.iterdir()} == {"disk": b"old"}


def test_a_save_that_fails_leaves_nothing(images, stored, queued, folder):
    image_id, limits = stored(images, DATA), resource.getrlimit(resource.RLIMIT_FSIZE)

    with pytest.raises(KeyboardInterrupt):
        images.save(image_id, folder / "disk", progress=cancelling)
    with pytest.raises(DataNotFound):
        images.save(queued(images), folder / "disk")
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(LimitExceeded, match="File too large"):
            images.save(image_id, folder / "disk")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "is a folder"),
        ("new/", "is a folder"),
        ("pipe", "or a device"),
        ("no/disk", "No such file"),
        ("\0", "null"),
    ],
)
def test_a_target_that_is_no_file_is_refused(images, stored, folder, name, cause):
    os.mkfifo(folder / "pipe")

    with pytest.raises(Invalid, match=cause):
        images.save(stored(images, b"data"), f"{folder}/{name}")
    assert [each.is_fifo() for each in folder.iterdir()] == [True]


def test_a_task_counts_its_bytes_while_it_runs_and_afterwards(session, queued, origin):
    task = session.imports.start(queued(session.images), "web-download", {"uri": origin.trickling("/slow", DATA)})
    assert (task.bytes_done, task.bytes_total) == (0, None)

    running = until(lambda: (each := session.tasks.wait(task, timeout=0)).bytes_done and each)
    origin.released.set()
    ended = session.tasks.wait(task)

    assert (running.bytes_done < len(DATA), running.bytes_total, running.result) == (True, len(DATA), None)
    assert (ended.bytes_done, ended.bytes_total, ended.result) == (len(DATA), len(DATA), {"image_id": task.image_id})


def test_the_callbacks_own_error_is_not_blamed_on_the_file(images, stored, folder):
    def impatient(done, total):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        images.save(stored(images, DATA), folder / "disk", progress=impatient)
