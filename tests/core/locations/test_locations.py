import hashlib
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from glance_core import Caller, Edit, Location, Status
from glance_core.errors import Conflict, DataNotFound, Forbidden, Invalid, NotFound, StoreUnavailable
from tests.support.client import until
from tests.support.config import STORES, data_files, open_glance
from tests.support.origin import reply

DATA = b"image data" * 100
SHA512 = hashlib.sha512(DATA).hexdigest()
WITH_HTTP = {"enabled_backends": "store1:file,store2:file,store3:file,web:http"}
EDITABLE = {"DEFAULT": WITH_HTTP | {"show_multiple_locations": True}}
KEY = "0123456789abcdef"


@pytest.fixture
def session(make_session):
    return make_session({"DEFAULT": WITH_HTTP})


def queued(session):
    return session.images.create(disk_format="raw", container_format="bare").id


def in_all_stores(session):
    session.imports.stage(image_id := queued(session), DATA)
    session.tasks.wait(session.imports.start(image_id, "glance-direct", all_stores=True).id)
    return image_id


def offer(url, **more):
    return {"url": url, "metadata": {}, **more}


def test_a_location_is_usable_at_once_and_hashed_later(session, origin):
    image_id = queued(session)

    task = session.locations.add(image_id, origin.trickling("/disk", DATA))

    image = until(lambda: (each := session.images.get(image_id)).status is Status.ACTIVE and each)
    assert (image.size, image.os_hash_algo, image.os_hash_value) == (len(DATA), "sha512", None)
    origin.released.set()
    assert session.tasks.wait(task.id).status == "success"
    image = session.images.get(image_id)
    assert (image.os_hash_value, image.checksum) == (SHA512, hashlib.md5(DATA).hexdigest())
    assert (image.locations[0].store, image.properties) == ("web", {})


@pytest.mark.parametrize(("claimed", "status"), [(SHA512.upper(), Status.ACTIVE), ("0" * 128, Status.QUEUED)])
def test_a_claimed_hash_decides_whether_the_image_becomes_active(session, origin, claimed, status):
    image_id, url = queued(session), origin.serve("/disk", DATA)

    task = session.tasks.wait(session.locations.add(image_id, url, os_hash_algo="sha512", os_hash_value=claimed).id)

    image = session.images.get(image_id)
    assert (image.status, image.properties) == (status, {})
    assert (SHA512 in task.message) is (status is Status.QUEUED)


def test_a_location_that_failed_its_check_is_never_served(session, origin):
    image_id, url = queued(session), origin.serve("/disk", b"wrong data")
    session.tasks.wait(session.locations.add(image_id, url, os_hash_algo="sha512", os_hash_value=SHA512).id)

    with pytest.raises(DataNotFound):
        session.images.download(image_id)
    assert [location.store for location in session.images.upload(image_id, b"right data").locations] == ["store1"]


def test_a_location_with_nothing_there_leaves_the_image_queued(session, origin):
    task = session.tasks.wait(session.locations.add(image_id := queued(session), origin.url + "/missing").id)

    assert "404" in task.message
    assert session.images.get(image_id).status is Status.QUEUED


def test_deleting_the_image_ends_the_hashing(session, origin):
    task = session.locations.add(image_id := queued(session), origin.trickling("/disk", DATA * 100))
    until(lambda: origin.seen and session.images.get(image_id).status is Status.ACTIVE)

    session.images.delete(image_id)

    assert session.tasks.wait(task.id, timeout=5).message == "The image was deleted."


@pytest.mark.parametrize("url", ["file:///etc/passwd", "file://{folder}/store1/x", "rbd://pool/x", "http://127.0.0.2/"])
def test_not_even_a_service_can_name_a_file_or_an_unknown_place(session, tmp_path, url):
    service = session.glance.acting_as(Caller(project_id="p1", roles={"service", "reader"}))

    with pytest.raises(Invalid):
        service.locations.add(queued(session), url.format(folder=tmp_path))


def test_only_services_read_locations(session):
    image_id = in_all_stores(session)
    service = session.glance.acting_as(Caller(project_id="p1", roles={"service"}))

    assert [location.store for location in service.locations.list(image_id)] == list(STORES)
    with pytest.raises(Forbidden):
        session.locations.list(image_id)


def test_racing_removals_leave_one_copy(session, tmp_path):
    image_id, admin = in_all_stores(session), session.glance.as_admin()

    def remove(store):
        with suppress(Forbidden):
            admin.locations.remove(image_id, store)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(remove, STORES))

    (location,) = session.images.get(image_id).locations
    assert data_files(tmp_path) == {tmp_path / location.store / image_id}


def test_a_copy_that_its_store_keeps_stays_recorded(session, tmp_path):
    image_id = in_all_stores(session)
    (tmp_path / "store2" / image_id).unlink()
    (tmp_path / "store2" / image_id).mkdir()

    with pytest.raises(StoreUnavailable):
        session.glance.as_admin().locations.remove(image_id, "store2")
    assert {location.store for location in session.images.get(image_id).locations} == set(STORES)


@pytest.mark.parametrize(("store", "error"), [("web", NotFound), ("nowhere", Conflict)])
def test_removal_from_a_store_with_no_copy(session, store, error):
    with pytest.raises(error):
        session.glance.as_admin().locations.remove(in_all_stores(session), store)


def test_edits_of_locations_are_off_by_default(session, origin):
    with pytest.raises(Forbidden, match="show_multiple_locations"):
        session.images.edit(queued(session), [Edit("set", "locations", offer(origin.serve("/disk", DATA)))])


def test_locations_can_be_added_reordered_and_removed(make_session, origin):
    session = make_session(EDITABLE)
    a, b = origin.serve("/a", DATA), origin.serve("/b", DATA)
    image_id, hashes = queued(session), {"os_hash_algo": "sha512", "os_hash_value": SHA512}

    def urls_after(*edits):
        session.glance.as_admin().images.edit(image_id, edits)
        return [location.url for location in session.images.get(image_id).locations]

    assert urls_after(Edit("set", "locations", offer(a, validation_data=hashes))) == [a]
    assert urls_after(Edit("set", "locations", offer(b), position=0)) == [b, a]
    assert urls_after(Edit("replace", "locations", [offer(a), offer(b)])) == [a, b]
    assert urls_after(Edit("remove", "locations", position=0)) == [b]
    image = session.images.get(image_id)
    assert (image.status, image.size, image.os_hash_value) == (Status.ACTIVE, len(DATA), SHA512)
    with pytest.raises(Forbidden, match="only copy"):
        urls_after(Edit("remove", "locations", position=0))


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (Edit("set", "locations", "text"), Invalid),
        (Edit("set", "locations", {"url": 5, "metadata": {}}), Invalid),
        (Edit("set", "locations", {"url": "http://127.0.0.1/", "metadata": {"n": 1}}), Invalid),
        (Edit("set", "locations", offer("file:///etc/passwd") | {"metadata": {"store": "store1"}}), Invalid),
        (Edit("replace", "locations", [offer("file:///etc/passwd")]), Invalid),
        (Edit("replace", "locations", {}), Invalid),
        (Edit("replace", "locations", []), Forbidden),
        (Edit("remove", "locations", position=7), Invalid),
    ],
)
def test_a_bad_edit_of_locations_changes_nothing(make_session, edit, error):
    admin = make_session(EDITABLE).glance.as_admin()
    before = admin.images.upload(queued(admin), DATA)

    with pytest.raises(error):
        admin.images.edit(before.id, [Edit("set", "name", "changed"), edit])
    assert admin.images.get(before.id) == before


def test_locations_are_encrypted_in_the_database(make_session, tmp_path):
    session = make_session({"DEFAULT": {"metadata_encryption_key": KEY}})
    image_id = in_all_stores(session)
    session.images.update(image_id, name="edited")

    with closing(sqlite3.connect(tmp_path / "glance.sqlite")) as database:
        stored = list(itertools.chain(*database.execute("SELECT value FROM image_locations")))
    assert len(stored) == 3
    assert not any("file:" in value for value in stored)
    assert session.images.download(image_id).read() == DATA
    session.images.delete(image_id)
    assert not data_files(tmp_path)


def test_a_reorder_that_a_failed_check_overtakes_brings_in_no_location(make_session, origin, tmp_path):
    session = make_session(EDITABLE)
    image_id = queued(session)
    task = session.locations.add(image_id, origin.trickling("/a", DATA), os_hash_algo="md5", os_hash_value="0" * 32)
    until(lambda: session.images.get(image_id).locations)

    def once_the_check_has_failed(handler):
        origin.released.set()
        session.tasks.wait(task.id)
        reply(handler, DATA)

    file = Edit("replace", "locations", [offer(f"file://{tmp_path}/store1/another-image")])
    slow = Edit("set", "locations", offer(origin.serve("/b", once_the_check_has_failed)))
    with pytest.raises(Conflict):
        session.images.edit(image_id, [file, slow])
    assert session.images.get(image_id).status is Status.QUEUED


@pytest.mark.parametrize("positions", list(itertools.product([0, 1, 2, None], [0, 1, None])), ids=str)
def test_each_removal_counts_in_what_the_edits_before_it_left(make_session, tmp_path, positions):
    session = make_session(EDITABLE | {"store3": {"weight": 1}})
    image_id, left = in_all_stores(session), ["store3", "store1", "store2"]
    for position in positions:
        left.pop(-1 if position is None else position)

    image = session.glance.as_admin().images.edit(
        image_id, [Edit("remove", "locations", position=n) for n in positions]
    )

    assert [location.store for location in image.locations] == left
    assert data_files(tmp_path) == {tmp_path / left[0] / image_id}


def test_a_removal_after_a_reorder_takes_the_copy_that_is_there_by_then(make_session, tmp_path):
    session = make_session(EDITABLE)
    image = session.images.get(in_all_stores(session))
    reverse = Edit("replace", "locations", [offer(each.url) for each in reversed(image.locations)])

    session.glance.as_admin().images.edit(image.id, [reverse, Edit("remove", "locations", position=0)])

    assert data_files(tmp_path) == {tmp_path / store / image.id for store in ("store1", "store2")}


@pytest.mark.parametrize("metadata", [{}, {"store": "store1"}])
@pytest.mark.parametrize("url", ["file:///images/disk", "s3://key:secret@host/bucket/disk"])
def test_a_reorder_changes_neither_a_url_nor_its_store(make_session, url, metadata):
    session = make_session(EDITABLE)
    image_id, records = session.images.upload(queued(session), DATA).id, session.glance._assembly.repository.images
    records.update(image_id, lambda image: replace(image, locations=(Location(url, metadata),)))
    shown = session.images.get(image_id).locations[0].url

    session.images.edit(image_id, [Edit("replace", "locations", [{"url": shown, "metadata": {"store": "web"}}])])

    assert records.get(image_id).locations == (Location(url, metadata),)


def test_digests_are_recorded_in_lower_case(make_session, origin):
    session, md5 = make_session(EDITABLE), hashlib.md5(DATA).hexdigest()
    claimed = {"os_hash_algo": "sha512", "os_hash_value": SHA512.upper(), "checksum": md5.upper()}
    edit = Edit("set", "locations", offer(origin.serve("/disk", DATA), validation_data=claimed))

    image = session.images.edit(queued(session), [edit])

    assert (image.checksum, image.os_hash_value) == (md5, SHA512)


@pytest.mark.parametrize("name", ["disk_format", "container_format"])
def test_an_image_that_lost_a_format_during_the_check_stays_queued(session, origin, name):
    image_id, url = queued(session), origin.trickling("/disk", DATA)
    task = session.locations.add(image_id, url, os_hash_algo="sha512", os_hash_value=SHA512)

    session.images.update(image_id, **{name: None})
    origin.released.set()

    assert name in session.tasks.wait(task.id).message
    assert session.images.get(image_id).status is Status.QUEUED


@pytest.mark.parametrize("key", [None, KEY[::-1]])
def test_without_its_key_an_image_is_neither_empty_nor_deletable(make_session, tmp_path, key):
    image_id = in_all_stores(make_session({"DEFAULT": {"metadata_encryption_key": KEY}}))

    with open_glance(tmp_path, {"DEFAULT": {"metadata_encryption_key": key}}) as glance:
        for action in (glance.as_admin().images.download, glance.as_admin().images.delete):
            with pytest.raises(StoreUnavailable, match="metadata_encryption_key"):
                action(image_id)
