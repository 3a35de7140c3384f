"""A delete that meets a running import."""

import threading
import time

import pytest

from glance_core.errors import DataInUse, StoreUnavailable
from glance_plugins.stores.file import FileStore
from glance_plugins.stores.file.store import FileReader
from tests.support.client import until
from tests.support.config import data_files
from tests.support.origin import LOOPBACK_ALLOWED

DATA = b"image data" * 1000


@pytest.fixture
def session(glance):
    return glance.as_admin()


@pytest.fixture
def copying(session, stored, monkeypatch):
    """An image whose copy to a second store reads a byte at a time, until `go_on` is set."""
    image_id, go_on, readers, read = stored(session.images, DATA), threading.Event(), [], FileReader.read

    def slowly(reader, size):
        readers.append(reader)
        return read(reader, size if go_on.is_set() else time.sleep(0.01) or 1)

    monkeypatch.setattr(FileReader, "read", slowly)
    task = session.imports.start(image_id, "copy-image", stores=["store2"])
    until(lambda: readers)
    yield image_id, task.id, go_on, readers[0]
    go_on.set()


def refusing(error):
    def delete(store, url, request):
        raise error

    return delete


def test_a_refused_delete_lets_the_import_finish(session, copying, monkeypatch):
    image_id, task_id, go_on, _ = copying
    monkeypatch.setattr(FileStore, "delete", refusing(StoreUnavailable("The store is down.")))

    with pytest.raises(StoreUnavailable):
        session.images.delete(image_id)
    go_on.set()

    assert session.tasks.wait(task_id, timeout=10).status == "success"
    assert [each.store for each in session.images.get(image_id).locations] == ["store1", "store2"]


def test_an_accepted_delete_ends_the_import(session, copying, tmp_path):
    image_id, task_id, *_ = copying

    session.images.delete(image_id)

    assert session.tasks.wait(task_id, timeout=0).message == "The image was deleted."
    assert not data_files(tmp_path)


def test_data_that_the_import_holds_open_is_deleted_once_it_lets_go(session, copying, tmp_path, monkeypatch):
    image_id, task_id, _, reader = copying
    delete, in_use = FileStore.delete, refusing(DataInUse("It is open."))
    monkeypatch.setattr(FileStore, "delete", lambda *each: (delete if reader._file.closed else in_use)(*each))

    session.images.delete(image_id)

    assert session.tasks.wait(task_id, timeout=0).status == "failure"
    assert not data_files(tmp_path)


def test_a_task_that_was_stopped_in_vain_does_not_say_that_the_image_is_gone(session, copying, monkeypatch):
    image_id, task_id, *_ = copying
    monkeypatch.setattr(FileStore, "delete", refusing(DataInUse("It has clones.")))

    with pytest.raises(DataInUse):
        session.images.delete(image_id)

    assert session.tasks.wait(task_id, timeout=0).message == "A request to delete the image stopped this task."
    assert session.images.get(image_id).status == "active"


def test_an_import_that_waits_for_a_thread_outlives_a_refused_delete(make_glance, stored, queued, origin, monkeypatch):
    session = make_glance({"wsgi": {"task_pool_threads": 1}} | LOOPBACK_ALLOWED).as_admin()
    session.imports.start(queued(session.images), "web-download", {"uri": origin.trickling("/slow", DATA)})
    task = session.imports.start(image_id := stored(session.images, DATA), "copy-image", stores=["store2"])
    monkeypatch.setattr(FileStore, "delete", refusing(DataInUse("It has clones.")))

    with pytest.raises(DataInUse):
        session.images.delete(image_id)
    origin.released.set()

    assert session.tasks.wait(task, timeout=10).status == "success"
