"""glance-manage store drain."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_core import Location, Meter, Status
from glance_plugins.cli import manage
from glance_plugins.stores.file.writer import FileWriter
from tests.support.catalog import DATA, at, downloaded, edit, record, stored, stores_of
from tests.support.config import data_files
from tests.support.origin import LOOPBACK_ALLOWED

MOVED, STAYED = (0, [("move", "store1", "done")]), (3, [("move", "store1", "left")])
KILLED_AT = """
import os, sys
from glance_core.repair import copies, drain
from glance_plugins.cli import manage
from glance_plugins.stores.file.writer import FileWriter
{} = lambda *arguments, **options: os.kill(os.getpid(), 9)
manage.main(sys.argv[1:])
"""


@pytest.fixture
def drain(store_command):
    return lambda *flags: store_command("drain", "store1", "store2", *flags)


def test_every_image_moves_whatever_the_quotas(make_glance, tmp_path, drain):
    limits = {"user_storage_quota": 5 * len(DATA), "enabled_import_methods": "[]"}
    glance = make_glance({"DEFAULT": limits | {"metadata_encryption_key": "0123456789abcdef"}})
    plain, inactive, unhashed = (stored(glance, "store1") for _ in range(3))
    twice = stored(glance, "store1", "store2")
    edit(glance, inactive, status=Status.DEACTIVATED)
    edit(glance, unhashed, checksum=None, os_hash_algo=None, os_hash_value=None)
    before = data_files(tmp_path)

    assert drain("--dry-run") == (3, [("move", "store1", "planned")] * 4)
    assert data_files(tmp_path) == before
    assert drain() == (0, MOVED[1] * 4)
    for image_id in (plain, inactive, unhashed, twice):
        assert (stores_of(glance, image_id), downloaded(glance, image_id)) == (["store2"], DATA)
        assert not record(glance, image_id).properties
    assert record(glance, inactive).status is Status.DEACTIVATED
    assert {path.parent.name for path in data_files(tmp_path)} == {"store2"}
    assert drain() == (0, [])


def test_busy_and_deleted_images_are_reported_and_stay(glance, tmp_path, drain):
    edit(glance, stored(glance), status=Status.PENDING_DELETE)
    edit(glance, stored(glance), properties={"os_glance_import_task": "a-task"})

    assert drain() == (3, [("move", "store1", "left"), ("pending_delete", "store1", "left")])
    assert [path.parent.name for path in data_files(tmp_path)] == ["store1"] * 2


@pytest.mark.parametrize(
    ("stores", "damaged", "outcome", "afterwards"),
    [
        (["store1"], "store1", STAYED, ["store1"]),
        (["store1"], "store2", MOVED, ["store2"]),
        (["store1", "store2"], "store1", MOVED, ["store2"]),
        (["store1", "store2"], "store2", MOVED, ["store2"]),
        (["store1", "store3"], "store1", MOVED, ["store2", "store3"]),
    ],
)
def test_only_good_data_moves(glance, tmp_path, drain, stores, damaged, outcome, afterwards):
    image_id = stored(glance, *stores)
    (tmp_path / damaged / image_id).write_bytes(DATA[::-1])

    assert (drain(), stores_of(glance, image_id)) == (outcome, afterwards)
    assert data_files(tmp_path) == {tmp_path / store / image_id for store in afterwards}
    assert outcome == STAYED or (tmp_path / "store2" / image_id).read_bytes() == DATA


def test_copies_that_differ_stay_if_no_hash_tells_the_good_one(glance, tmp_path, drain):
    image_id = stored(glance, "store1", "store2")
    edit(glance, image_id, checksum=None, os_hash_value=None)
    (tmp_path / "store1" / image_id).write_bytes(DATA[::-1])

    assert (drain(), (tmp_path / "store2" / image_id).read_bytes()) == (STAYED, DATA)


def test_a_copy_that_does_not_read_back_is_dropped(glance, tmp_path, drain, monkeypatch):
    image_id, write = stored(glance), FileWriter.write
    monkeypatch.setattr(FileWriter, "write", lambda self, chunk: write(self, chunk[::-1]))

    assert (drain(), data_files(tmp_path)) == (STAYED, {tmp_path / "store1" / image_id})


def test_the_old_copy_comes_back_if_the_new_one_vanishes(make_glance, tmp_path):
    class Vanishing(Meter):
        def step(self):
            (tmp_path / "store2" / image_id).unlink(missing_ok=True)

    glance = make_glance({"repair": {"grace_seconds": 0.2}})
    image_id = stored(glance)

    assert {each.outcome for each in glance.as_admin().storage.drain("store1", "store2", meter=Vanishing())} == {"left"}
    assert downloaded(glance, image_id) == DATA


@pytest.mark.parametrize("spelling", ["same path", "link"])
def test_two_stores_on_one_folder_lose_nothing(make_glance, tmp_path, drain, spelling):
    (tmp_path / "store1").mkdir()
    (tmp_path / "store2").symlink_to(tmp_path / "store1")
    glance = make_glance({"store2": {"filesystem_store_datadir": tmp_path / "store1"}} if spelling != "link" else None)
    image_id = stored(glance)

    assert (drain(), stores_of(glance, image_id), downloaded(glance, image_id)) == (MOVED, ["store2"], DATA)


def test_data_stays_while_another_image_points_at_it(glance, tmp_path, drain):
    first, second = stored(glance), stored(glance, "store3")
    edit(glance, second, locations=(at(tmp_path / "store1" / first, "store3"),))
    (tmp_path / "store3" / second).unlink()

    assert (drain(), downloaded(glance, second)) == (MOVED, DATA)


def test_a_read_only_store_can_be_drained(make_glance, origin, store_command):
    stores = {"DEFAULT": {"enabled_backends": "store1:file,store2:file,web:http"}}
    glance = make_glance(LOOPBACK_ALLOWED | stores)
    edit(glance, image_id := stored(glance), locations=(Location(origin.serve("/data", DATA), {"store": "web"}),))

    assert store_command("drain", "web", "store2") == (0, [("move", "web", "done")])
    assert (stores_of(glance, image_id), downloaded(glance, image_id)) == (["store2"], DATA)


@pytest.mark.parametrize("moment", ["FileWriter.write", "copies.fault_of", "drain._delete_old_copy"])
@pytest.mark.slow
def test_a_killed_drain_is_finished_by_the_next(make_glance, tmp_path, drain, moment):
    glance = make_glance({"recovery": {"lease_seconds": 1}})
    image_id = stored(glance)
    words = ["--config-dir", tmp_path / "etc", "store", "drain", "store1", "store2"]

    assert subprocess.run([sys.executable, "-c", KILLED_AT.format(moment), *words]).returncode == -signal.SIGKILL
    assert (len(data_files(tmp_path)), downloaded(glance, image_id)) == (2, DATA)
    assert drain()[0] == 0
    assert (data_files(tmp_path), downloaded(glance, image_id)) == ({tmp_path / "store2" / image_id}, DATA)


def test_ctrl_c_leaves_nothing_half_done(glance, tmp_path, store_command, monkeypatch):
    first, second = sorted([stored(glance), stored(glance)])
    commit = FileWriter.commit

    def interrupted(writer):
        if writer._path.name == second:
            raise KeyboardInterrupt
        return commit(writer)

    monkeypatch.setattr(FileWriter, "commit", interrupted)
    monkeypatch.setenv("OS_REPAIR__GRACE_SECONDS", "0.3")

    assert (store_command("drain", "store1", "store2")[0], store_command.report["complete"]) == (130, False)
    assert data_files(tmp_path) == {tmp_path / "store2" / first, tmp_path / "store1" / second}
    assert not record(glance, second).properties


def test_a_busy_service_neither_suffers_nor_yields_findings(make_glance):
    glance = make_glance({"repair": {"grace_seconds": 0.5}})
    admin, stop = glance.as_admin(), threading.Event()
    ids = [stored(glance) for _ in range(5)]

    def download():
        while not stop.is_set():
            assert all(downloaded(glance, each) == DATA for each in ids)

    def churn():
        while not stop.is_set():
            admin.images.delete(stored(glance, "store3"))

    with ThreadPoolExecutor() as pool:
        users = [pool.submit(download), pool.submit(churn)]
        try:
            moves = [each.outcome for each in admin.storage.drain("store1", "store2")]
            findings = list(admin.storage.check(verify=True, repair=True))
        finally:
            stop.set()

    assert [each.result() for each in users] == [None, None]
    assert (moves, [each for each in findings if each.outcome != "skipped"]) == (["done"] * 5, [])


@pytest.mark.parametrize(
    ("stores", "words", "said"),
    [
        (("a", "b"), ("a", "a"), "into itself"),
        (("a", "b"), ("a", "c\x1b"), "no store"),
        (("a", "b"), ("c", "a"), "no store"),
        ((), ("file", "http"), "enabled_backends"),
    ],
)
def test_bad_arguments_get_one_line(make_glance, tmp_path, capsys, stores, words, said):
    make_glance(stores=stores)

    assert manage.main(["--config-dir", str(tmp_path / "etc"), "store", "drain", *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert line.isprintable()
