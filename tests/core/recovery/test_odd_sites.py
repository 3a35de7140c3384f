"""Recovery in programs that fork, with stores that have bugs, and where good data is easily taken for left over."""

import multiprocessing
import threading
import time

import pytest

from glance_core import Glance
from glance_core.errors import StoreFull, StoreUnavailable
from glance_core.repair import copies
from glance_plugins.stores.file.store import FileStore
from tests.core.recovery.test_leases import QUICK, killed_upload, queued
from tests.support.client import until
from tests.support.config import data_files

FORKS = multiprocessing.get_context("fork")
forks_with_threads = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def copied(session, image_id):
    task = session.imports.start(image_id, "copy-image", stores=["store2"])
    return session.tasks.wait(task.id).status


def in_a_fork(work):
    child = FORKS.Process(target=work, daemon=True)
    child.start()
    child.join(8)
    child.kill()
    return child.exitcode


@forks_with_threads
def test_a_forked_process_runs_its_imports(make_site):
    session = make_site().as_admin()
    first, second = (session.images.upload(queued(session), b"data").id for _ in range(2))
    assert copied(session, first) == "success"
    time.sleep(0.3)  # for the job's thread to fall idle

    assert in_a_fork(lambda: copied(session, second)) == 0
    assert len(session.images.get(second).locations) == 2


@forks_with_threads
def test_a_forked_process_does_not_renew_its_parents_leases(make_site):
    site = make_site({"recovery": {"lease_seconds": 4}})
    session = site.as_admin()

    def child():
        session.images.upload(queued(session), b"data")
        site.expire()
        renewed = site._assembly.repository.leases.renew
        holders = []
        site._assembly.repository.leases.renew = lambda *each: holders.append(each) or renewed(*each)
        time.sleep(1.5)
        assert holders == []

    def forking():
        assert in_a_fork(child) == 0
        yield b"data"

    session.images.upload(queued(session), forking())


def test_a_store_with_a_bug_delays_recovery_but_not_for_ever(make_site, tmp_path, monkeypatch):
    site = make_site()
    image_id = killed_upload(site, tmp_path)
    monkeypatch.setattr(FileStore, "abandon", lambda *_: 1 / 0)

    assert [site.expire() or site.recover() for _ in range(5)] == [0, 0, 0, 0, 1]
    assert site.as_admin().images.get(image_id).status == "queued"


@pytest.fixture
def staging_in_the_store(make_site, tmp_path):
    (tmp_path / "store1").mkdir(exist_ok=True)
    (tmp_path / "alias").symlink_to(tmp_path / "store1")
    return make_site(QUICK | {"os_glance_staging_store": {"filesystem_store_datadir": tmp_path / "alias"}})


def test_the_sweep_spares_stored_data_in_the_staging_folder(staging_in_the_store, tmp_path):
    session = staging_in_the_store.as_admin()
    image_id = session.images.upload(queued(session), b"data").id
    time.sleep(1.1)

    staging_in_the_store.recover()

    assert (tmp_path / "store1" / image_id).exists()


def test_a_failed_copy_spares_stored_data_in_the_staging_folder(staging_in_the_store, tmp_path, monkeypatch):
    session = staging_in_the_store.as_admin()
    image_id = session.images.upload(queued(session), b"data").id

    def full(*_):
        raise StoreFull("It is full.")

    monkeypatch.setattr(FileStore, "create", full)

    assert copied(session, image_id) == "failure"
    assert tmp_path / "store1" / image_id in data_files(tmp_path)


def test_a_repair_that_lost_its_lease_spares_its_successors_copy(make_site, tmp_path, monkeypatch):
    site = make_site({"repair": {"grace_seconds": 0}})
    session = site.as_admin()
    image_id = session.images.upload(queued(session), b"data").id
    assert copied(session, image_id) == "success"
    (tmp_path / "store1" / image_id).write_bytes(b"bad")
    good_copy = copies.first_good_copy

    def overtaken(*arguments):
        monkeypatch.setattr(copies, "first_good_copy", good_copy)
        site.expire()
        assert [each.outcome for each in session.storage.check(repair=True)] == ["done"]
        return good_copy(*arguments)

    monkeypatch.setattr(copies, "first_good_copy", overtaken)
    list(session.storage.check(repair=True))

    assert (tmp_path / "store1" / image_id).read_bytes() == b"data"


@pytest.fixture
def held_copy(monkeypatch):
    """Start a copy that waits, before it writes, until the returned event is set."""
    go_on, create = threading.Event(), FileStore.create

    def start(session):
        image_id = session.images.upload(queued(session), b"data").id
        monkeypatch.setattr(FileStore, "create", lambda *each: go_on.wait(10) and create(*each))
        return image_id, session.imports.start(image_id, "copy-image", stores=["store2"]).id, go_on

    return start


def test_a_cancel_that_a_store_fails_is_finished_by_recovery(make_site, held_copy, tmp_path, monkeypatch):
    site = make_site()
    session = site.as_admin()
    image_id, task_id, go_on = held_copy(session)

    def down(*_):
        raise StoreUnavailable("It is down.")

    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "abandon", down)
        with pytest.raises(StoreUnavailable):
            session.imports.cancel(image_id)
    go_on.set()
    site.expire()

    assert site.recover() == 1
    assert session.tasks.wait(task_id).status == "failure"
    until(lambda: data_files(tmp_path) == {tmp_path / "store1" / image_id})


def test_an_image_that_was_deleted_during_a_copy_is_restored_with_no_lock(make_site, held_copy, tmp_path):
    site = make_site({"DEFAULT": {"delayed_delete": True, "enabled_import_methods": "[copy-image]"}})
    session = site.as_admin()
    image_id, _, go_on = held_copy(session)
    with Glance.from_config(tmp_path / "etc") as other:
        other.as_admin().images.delete(image_id)
    go_on.set()
    until(lambda: not site.leases())

    session.scrubber.restore(image_id)

    assert copied(session, image_id) == "success"
