"""`image stranded` and `image reset`: what they must leave alone. tests/upgrade has them on Glance's own remains."""

import os
import uuid
from dataclasses import replace

import pytest

from glance_core import Caller, Status, Task, TaskStatus
from glance_core.errors import Conflict, Forbidden, StoreUnavailable
from glance_plugins.cli.testing import run_command
from glance_plugins.stores.file import FileStore
from tests.support.catalog import DATA, at, downloaded, edit, queued, record, stored
from tests.support.config import data_files, moved_away
from tests.support.databases import run_sql

LOCK = "os_glance_import_task"


@pytest.fixture
def age(tmp_path):
    def run():
        ago = "SET updated_at = '2020-01-01 00:00:00.000000'"
        run_sql(f"sqlite:///{tmp_path}/glance.sqlite", f"UPDATE images {ago}", f"UPDATE tasks {ago}")
        for path in data_files(tmp_path):
            os.utime(path, (0, 0))

    return run


@pytest.fixture
def saving(glance, tmp_path):
    edit(glance, image := queued(glance), status=Status.SAVING)
    (tmp_path / "store2" / image).write_bytes(b"half")
    return image


def lock(glance, image, kind="api_image_import", **fields):
    """Leave an open task with the image's lock, as Glance does."""
    repository = glance._assembly.repository
    times = dict.fromkeys(("created_at", "updated_at"), repository.now())
    task = Task(id=str(uuid.uuid4()), type=kind, status=TaskStatus.PROCESSING, owner="p1", image_id=image, **times)
    repository.tasks.add(task)
    edit(glance, image, properties={LOCK: task.id, "os_glance_importing_to_stores": "store2"}, **fields)
    return task.id


def reset(glance, *images, **options):
    return [(each.kind, each.outcome) for each in glance.as_admin().storage.reset(*images, **options)]


def listed(glance):
    return {each.image_id: each.kind for each in glance.as_admin().storage.stranded()}


@pytest.mark.parametrize("sign", ["record", "task", "store", "staging"])
def test_any_recent_sign_of_life_protects_glances_work(glance, saving, age, tmp_path, sign):
    task = lock(glance, saving, status=Status.IMPORTING)
    age()
    assert listed(glance) == {saving: "stranded"}

    (tmp_path / "staging").mkdir(exist_ok=True)
    {
        "record": lambda: edit(glance, saving, name="new"),
        "task": lambda: glance._assembly.repository.tasks.update(task, lambda it: replace(it, message="Copied")),
        "store": (tmp_path / "store2" / saving).touch,
        "staging": (tmp_path / "staging" / f"{saving}.raw").touch,
    }[sign]()

    assert (listed(glance), reset(glance, saving)) == ({saving: "busy"}, [("busy", "left")])
    assert reset(glance, saving, idle_seconds=0) == [("stranded", "done")]
    assert not data_files(tmp_path)


def test_work_under_a_lease_is_never_reset(glance):
    image, outcomes = queued(glance), []

    def data():
        outcomes.extend([listed(glance), reset(glance, image, idle_seconds=0)])
        yield DATA

    glance.as_admin().images.upload(image, data())

    assert outcomes == [{}, [("busy", "left")]]
    assert downloaded(glance, image) == DATA


@pytest.mark.parametrize("status", [Status.ACTIVE, Status.DEACTIVATED])
def test_an_image_with_data_loses_only_its_lock(glance, age, tmp_path, status):
    edit(glance, image := stored(glance), status=status)
    assert reset(glance, image, idle_seconds=0, discard_staged=True) == [("settled", "left")]
    before, task = record(glance, image), lock(glance, image)
    (tmp_path / "store2" / image).write_bytes(b"all that may be left")
    files = data_files(tmp_path)
    age()

    assert reset(glance, image, discard_staged=True) == [("stranded", "done")]

    after = record(glance, image)
    assert after == replace(before, updated_at=after.updated_at, properties={"os_glance_importing_to_stores": ""})
    assert (data_files(tmp_path), glance.as_admin().tasks.get(task).status) == (files, "failure")


def test_staged_data_stays_unless_it_is_given_up(glance, age, tmp_path):
    glance.as_admin().imports.stage(image := queued(glance), DATA)
    age()
    assert (listed(glance), reset(glance, image)) == ({image: "staged"}, [("staged", "left")])
    lock(glance, image)
    age()

    assert reset(glance, image) == [("stranded", "done")]
    assert (listed(glance), (tmp_path / "staging" / image).read_bytes()) == ({image: "staged"}, DATA)
    assert reset(glance, image, discard_staged=True) == [("staged", "done")]
    assert (record(glance, image).status, record(glance, image).size, data_files(tmp_path)) == ("queued", None, set())


def test_data_that_another_image_points_at_stays(glance, saving, tmp_path):
    other = stored(glance)
    lock(glance, saving, status=Status.IMPORTING, locations=record(glance, other).locations)

    assert reset(glance, saving, idle_seconds=0) == [("stranded", "done")]
    assert (record(glance, saving).locations, downloaded(glance, other)) == ((), DATA)


@pytest.mark.parametrize("status", [TaskStatus.PROCESSING, TaskStatus.FAILURE])
def test_the_data_of_a_location_that_was_being_added_stays(glance, saving, tmp_path, status):
    path = tmp_path / "store2" / saving
    task = lock(glance, saving, "location_import", status=Status.IMPORTING, locations=(at(path, "store2"),))
    glance._assembly.repository.tasks.update(task, lambda it: replace(it, status=status))

    assert reset(glance, saving, idle_seconds=0) == [("stranded", "done")]
    assert (record(glance, saving).locations, path.exists()) == ((), True)


def test_no_new_data_can_come_while_the_old_is_removed(glance, saving, origin, monkeypatch):
    admin, delete = glance.as_admin(), FileStore.delete

    def delete_amid_requests(*arguments):
        with pytest.raises(Conflict):
            admin.images.upload(saving, DATA)
        with pytest.raises(Conflict):
            admin.imports.start(saving, "web-download", {"uri": origin.serve("/disk", DATA)})
        delete(*arguments)

    monkeypatch.setattr(FileStore, "delete", delete_amid_requests)

    assert reset(glance, saving, idle_seconds=0) == [("stranded", "done")]


def test_data_stays_if_glance_activates_the_image_after_all(glance, saving, tmp_path, monkeypatch):
    path, find = tmp_path / "store2" / saving, FileStore.find

    def find_as_glance_ends(*arguments):
        edit(glance, saving, status=Status.ACTIVE, locations=(at(path, "store2"),))
        return find(*arguments)

    monkeypatch.setattr(FileStore, "find", find_as_glance_ends)

    assert reset(glance, saving, idle_seconds=0) == [("stranded", "left")]
    assert (record(glance, saving).status, record(glance, saving).properties, path.exists()) == ("active", {}, True)


def test_the_image_is_not_freed_until_its_data_is_gone(glance, saving, tmp_path, monkeypatch):
    def refuse(*_):
        raise StoreUnavailable("It is read-only.")

    with moved_away(tmp_path / "store2"), pytest.raises(StoreUnavailable):
        reset(glance, saving, idle_seconds=0)
    assert record(glance, saving).status == "saving"
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "delete", refuse)
        assert reset(glance, saving, idle_seconds=0) == [("stranded", "left")]

    assert record(glance, saving).status == "importing"
    assert reset(glance, saving, idle_seconds=0) == [("stranded", "done")]


def test_the_commands_and_their_exit_statuses(glance, saving, age):
    age()
    lines = [
        ("stranded", 3, "It is saving, and last changed"),
        (f"reset --dry-run {saving}", 3, "It would be queued and empty"),
        (f"reset {uuid.uuid4()} no\x1bid {saving}", 3, "In all: 2 left, 1 done."),
        (f"reset {saving}", 0, "no work to undo"),
        ("stranded", 0, "No image is stranded."),
        ("stranded --idle -1", 2, ""),
    ]
    for line, status, words in lines:
        result = run_command(glance, "image", *line.split())
        assert (result.status, words in result.out, "\x1b" in result.out) == (status, True, False), result


def test_they_are_for_admins(glance, saving):
    storage = glance.acting_as(Caller(project_id="p1", roles=frozenset({"member"}))).storage
    for findings in (storage.stranded(), storage.reset(saving)):
        with pytest.raises(Forbidden):
            list(findings)
