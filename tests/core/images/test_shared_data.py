"""A delete leaves the data that another record points at, and the last one to go takes it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from glance_core import Edit, Location
from glance_core.errors import Conflict, Forbidden, NotFound
from glance_core.work import shared_data
from glance_plugins.stores.file import FileStore
from tests.support.catalog import DATA, at, downloaded, edit, folder_of, queued, record, stored
from tests.support.config import data_files

KEY = {"metadata_encryption_key": "0123456789abcdef"}


def pointing_at(glance, location, **fields):
    edit(glance, twin := queued(glance), status="active", locations=(location,), **fields)
    return twin


def linked(link, target):
    link.symlink_to(target)
    return link


@pytest.mark.parametrize("config", [{}, KEY], ids=["plain", "encrypted"])
@pytest.mark.parametrize(
    "spelling",
    [
        pytest.param(lambda path: at(path, "store1"), id="the same"),
        pytest.param(lambda path: Location(f"filesystem://{path.parent}/../store1//{path.name}"), id="respelt"),
        pytest.param(
            lambda path: at(linked(path.parent.with_name("alias"), path.parent) / path.name, "store1"),
            id="linked folder",
        ),
        pytest.param(lambda path: at(linked(path.with_name("golden"), path), "store1"), id="linked file"),
    ],
)
def test_a_twin_keeps_its_data(make_glance, config, spelling):
    glance = make_glance({"DEFAULT": config})
    first = stored(glance, "store1")
    twin = pointing_at(glance, spelling(folder_of(glance, "store1") / first))

    glance.as_admin().images.delete(first)

    assert downloaded(glance, twin) == DATA


def test_a_file_that_was_replaced_by_a_link_to_its_double_keeps_its_data(glance):
    first, second = stored(glance, "store1"), stored(glance, "store1")
    (path := folder_of(glance, "store1") / second).unlink()
    path.symlink_to(first)

    glance.as_admin().images.delete(first)

    assert downloaded(glance, second) == DATA


def test_the_last_twin_takes_the_data_and_equal_data_is_no_twin(make_glance, new_database, tmp_path):
    glance = make_glance(database=new_database())
    images, first, double = glance.as_admin().images, stored(glance, "store1"), stored(glance, "store1")
    twin = pointing_at(glance, record(glance, first).locations[0])

    images.delete(twin)
    assert downloaded(glance, first) == DATA
    images.delete(first)

    assert {path.name for path in data_files(tmp_path)} == {double}


def test_twins_that_are_deleted_at_once_leave_nothing(glance, tmp_path, monkeypatch):
    first = stored(glance, "store1")
    twins, together, users = (
        [first, pointing_at(glance, record(glance, first).locations[0])],
        threading.Barrier(2),
        shared_data.users,
    )

    def in_step(*arguments, **options):
        found = users(*arguments, **options)
        together.wait(10)
        return found

    monkeypatch.setattr(shared_data, "users", in_step)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(glance.as_admin().images.delete, twins))

    assert not data_files(tmp_path)


@pytest.mark.parametrize("way", ["store", "patch"])
def test_removing_a_copy_keeps_a_twins_data(make_glance, way):
    glance = make_glance({"DEFAULT": {"show_multiple_locations": True}})
    admin, first = glance.as_admin(), stored(glance, "store1", "store2")
    twin = pointing_at(glance, record(glance, first).locations[1])

    admin.locations.remove(first, "store2") if way == "store" else admin.images.edit(
        first, [Edit("remove", "locations")]
    )

    assert (len(record(glance, first).locations), downloaded(glance, twin)) == (1, DATA)


def test_removing_a_copy_keeps_the_images_other_location_of_the_same_file(glance, tmp_path):
    image_id = stored(glance, "store1")
    alias = at(linked(folder_of(glance, "store2") / image_id, folder_of(glance, "store1") / image_id), "store2")
    edit(glance, image_id, locations=(*record(glance, image_id).locations, alias))

    glance.as_admin().locations.remove(image_id, "store1")

    assert downloaded(glance, image_id) == DATA


def test_the_scrubber_keeps_data_for_a_twin_and_a_delete_keeps_it_for_a_restore(make_glance, tmp_path):
    glance = make_glance({"DEFAULT": {"delayed_delete": True}})
    admin, first = glance.as_admin(), stored(glance, "store1")
    twin = pointing_at(glance, record(glance, first).locations[0])

    admin.images.delete(first)
    admin.scrubber.run()
    assert downloaded(glance, twin) == DATA
    admin.images.delete(twin)
    admin.scrubber.run()

    assert not data_files(tmp_path)


@pytest.mark.parametrize(
    ("theirs", "stays"),
    [
        ("pool://{id}", True),
        ("pool://cluster/images/{id}/snap", True),
        ("http://files.test/images/{id}?signed=1", True),
        ("pool://cluster/images/00000000-0000-0000-0000-000000000000/snap", False),
    ],
)
def test_where_a_store_cannot_tell_the_objects_name_decides(make_glance_service, theirs, stays):
    deleted = []
    store = SimpleNamespace(owns=lambda url: url.startswith("pool:"), delete=lambda url, request: deleted.append(url))
    store.open = store.stat = lambda url, request: None
    store.create = lambda request: None
    glance = make_glance_service(stores={"pool": lambda context: store})
    first = queued(glance)
    edit(glance, first, status="active", locations=(Location(f"pool://cluster/images/{first}/snap"),))
    pointing_at(glance, Location(theirs.format(id=first)))

    glance.as_admin().images.delete(first)

    assert len(deleted) == (0 if stays else 1)


class TestProtected:
    def test_an_image_that_is_being_deleted_cannot_be_protected(self, glance, monkeypatch):
        images, delete = glance.as_admin().images, FileStore.delete

        def protect_first(store, url, request):
            with pytest.raises(Conflict, match="being deleted"):
                images.update(image_id, protected=True)
            delete(store, url, request)

        image_id = stored(glance, "store1")
        monkeypatch.setattr(FileStore, "delete", protect_first)
        images.delete(image_id)

        assert record(glance, image_id) is None

    @pytest.mark.parametrize("delayed", [False, True])
    def test_only_one_of_a_delete_and_a_protect_succeeds(self, make_glance, new_database, delayed):
        glance = make_glance({"DEFAULT": {"delayed_delete": delayed}}, database=new_database())
        images = glance.as_admin().images

        with ThreadPoolExecutor(2) as pool:
            for image_id in [stored(glance, "store1") for _ in range(15)]:
                deleting = pool.submit(images.delete, image_id)
                protecting = pool.submit(images.update, image_id, protected=True)
                if protecting.exception() is None:
                    assert isinstance(deleting.exception(), Forbidden)
                    assert downloaded(glance, image_id) == DATA
                else:
                    assert isinstance(protecting.exception(), Conflict | NotFound)
                    assert deleting.exception() is None
