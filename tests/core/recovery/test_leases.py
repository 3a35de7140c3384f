"""Leases on each kind of database, and what recovery leaves alone."""

import os
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_core import Glance
from glance_core.errors import Conflict, NotFound, StoreUnavailable
from glance_plugins.stores.file.store import FileStore
from tests.core.recovery.interruption import interrupted
from tests.support.client import until
from tests.support.config import data_files
from tests.support.databases import run_sql

pytestmark = pytest.mark.slow

DATA = os.urandom(3 << 20)
QUICK = {"recovery": {"lease_seconds": 1}}
AFTER_THE_PARTIAL_FILE = 2


def queued(session):
    return session.images.create(disk_format="raw", container_format="bare").id


def killed_upload(site, workdir):
    image_id = queued(site.as_admin())
    with interrupted(workdir / "etc", AFTER_THE_PARTIAL_FILE, signal.SIGKILL, "upload", image_id, DATA, None):
        assert (site.as_admin().images.get(image_id).status, len(data_files(workdir))) == ("saving", 1)
    return image_id


def test_a_lease_holds_until_it_runs_out_and_then_has_one_taker(make_site, new_database, tmp_path):
    site = make_site(database=new_database())
    image_id = killed_upload(site, tmp_path)

    assert site.recover() == 0
    site.expire()
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda _: site.recover(), range(6))) == 1

    assert (site.as_admin().images.get(image_id).status, data_files(tmp_path), site.leases()) == ("queued", set(), [])


def test_a_server_finishes_the_removal_of_a_copy_that_a_worker_left(make_site, tmp_path, monkeypatch):
    site = make_site(QUICK)
    session, image_id = site.as_admin(), queued(site.as_admin())
    session.images.upload(image_id, DATA)
    session.tasks.wait(session.imports.start(image_id, "copy-image", stores=["store2"]))
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "delete", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            session.locations.remove(image_id, "store2")
    assert len(site.leases()) == 1

    site.keep_recovering()

    until(lambda: data_files(tmp_path) == {tmp_path / "store1" / image_id} and not site.leases(), 8)


def test_a_silent_but_live_upload_outlasts_its_lease(make_site, new_database):
    site = make_site({"recovery": {"lease_seconds": 2}}, database=new_database())
    site.keep_recovering()

    def slowly():
        yield DATA
        time.sleep(3.5)
        yield DATA

    assert site.as_admin().images.upload(queued(site.as_admin()), slowly()).size == 2 * len(DATA)


def test_a_worker_that_lost_its_lease_cannot_commit_or_harm_its_successor(make_site, new_database, tmp_path):
    site = make_site(database=new_database())
    images, image_id = site.as_admin().images, queued(site.as_admin())

    def overtaken():
        yield DATA
        site.expire()
        with Glance.from_config(tmp_path / "etc") as other:
            assert other.recover() == 1
            other.as_admin().images.upload(image_id, b"successor")

    with pytest.raises(Conflict, match="has been undone"):
        images.upload(image_id, overtaken())

    assert [path.read_bytes() for path in data_files(tmp_path)] == [b"successor"]


@pytest.mark.parametrize("server", ["mariadb", "postgresql"])
def test_live_work_outlasts_a_database_that_is_away_for_longer_than_the_lease(make_site, request, server):
    server = request.getfixturevalue(server)
    site = make_site({"recovery": {"lease_seconds": 3}}, database=server.new_database())
    site.keep_recovering()

    def across_a_restart():
        yield DATA
        server.stop()
        time.sleep(3.5)
        server.start()
        time.sleep(2)

    assert site.as_admin().images.upload(queued(site.as_admin()), across_a_restart()).status == "active"


@pytest.mark.parametrize("status", ["saving", "uploading", "importing"])
def test_work_with_no_lease_is_glances_and_is_left_alone(make_site, tmp_path, status):
    site = make_site(QUICK)
    image_id = queued(site.as_admin())
    run_sql(site.context.conf.database.connection, f"UPDATE images SET status = '{status}'")
    (tmp_path / "store1" / image_id).write_bytes(b"half")

    assert site.recover() == 0

    assert (site.as_admin().images.get(image_id).status, len(data_files(tmp_path))) == (status, 1)


def test_a_store_that_is_down_delays_recovery_but_not_for_ever(make_site, tmp_path, monkeypatch, caplog):
    site = make_site()
    image_id = killed_upload(site, tmp_path)

    def down(*_):
        raise StoreUnavailable("It is down.")

    monkeypatch.setattr(FileStore, "abandon", down)

    assert [site.expire() or site.recover() for _ in range(5)] == [0, 0, 0, 0, 1]
    assert site.as_admin().images.get(image_id).status == "queued"
    assert "run glance-manage store check" in caplog.text


def test_a_node_sweeps_only_what_is_left_over_from_its_staging_area(make_site, tmp_path):
    site = make_site(QUICK)
    session, staging = site.as_admin(), tmp_path / "staging"
    staged, undone, deleted = (queued(session) for _ in range(3))
    session.imports.stage(staged, b"whole")
    session.images.delete(deleted)
    kept = {staged, str(uuid.uuid4()), "notes.txt"}
    left_over = {undone, deleted, f".{undone}.{'a' * 32}.partial", f".{staged}.{'a' * 32}.{'b' * 32}.partial"}
    for name in kept | left_over:
        (staging / name).touch()

    site.recover()
    assert set(os.listdir(staging)) == kept | left_over  # too young to judge
    site.keep_recovering()

    until(lambda: set(os.listdir(staging)) == kept)


def test_opening_a_folder_recovers_it(tmp_path):
    with Glance.open(tmp_path) as glance:
        image_id = queued(glance.as_admin())
    config = [
        "[DEFAULT]\nenabled_backends = local:file\n[glance_store]\ndefault_backend = local",
        f"[local]\nfilesystem_store_datadir = {tmp_path}/images",
        f"[database]\nconnection = sqlite:///{tmp_path}/glance.sqlite\n[recovery]\nlease_seconds = 1\n",
    ]
    (tmp_path / "same.ini").write_text("\n".join(config))
    with interrupted(tmp_path / "same.ini", AFTER_THE_PARTIAL_FILE, signal.SIGKILL, "upload", image_id, DATA, None):
        assert len(data_files(tmp_path)) == 1
    time.sleep(1.1)

    with Glance.open(tmp_path) as glance:
        assert (glance.as_admin().images.get(image_id).status, data_files(tmp_path)) == ("queued", set())


def test_a_delete_also_removes_a_copy_that_arrives_meanwhile(make_site, tmp_path, monkeypatch):
    session = make_site().as_admin()
    image_id, delete, copied = session.images.upload(queued(session), DATA).id, FileStore.delete, threading.Event()

    def copy_first(store, *arguments):
        if not copied.is_set():
            copied.set()
            task = session.imports.start(image_id, "copy-image", stores=["store2"])
            assert session.tasks.wait(task.id).status == "success"
        delete(store, *arguments)

    monkeypatch.setattr(FileStore, "delete", copy_first)
    session.images.delete(image_id)

    assert data_files(tmp_path) == set()
    with pytest.raises(NotFound):
        session.images.get(image_id)
