"""A store's folders: missing ones, what lies outside them, and who may read them."""

import os
import shutil
import uuid
from dataclasses import replace

import pytest

from glance_core import Caller, Glance
from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.ports import Access, Entry, Read, Write
from tests.plugins.stores.file.test_store import begin, file_store, path_of
from tests.support.bridge import drained
from tests.support.catalog import DATA, downloaded, queued, stored
from tests.support.config import mode_of, moved_away

ACCESS, READ = Access(caller=Caller()), Read(caller=Caller())
ID = str(uuid.UUID(int=1))


def test_an_image_outlives_a_delete_while_its_folder_is_missing(api, tmp_path):
    image = api.uploaded(DATA)

    with moved_away(tmp_path / "store1"):
        assert api.download(image).status == 503
        assert api.call("DELETE", f"/v2/images/{image}").status == 503
        refused = api.upload(api.create(), DATA)
        assert (refused.status, "folder is missing" in refused.text) == (503, True)

    assert api.holds(image, DATA)


@pytest.mark.parametrize("key", [None, "sixteen letters!"])
def test_start_up_makes_a_missing_folder_only_if_no_image_is_recorded_in_it(make_glance, tmp_path, caplog, key):
    image = stored(make_glance({"DEFAULT": {"metadata_encryption_key": key}}))
    (tmp_path / "store1").rename(tmp_path / "away")
    (tmp_path / "store2").rmdir()

    with Glance.from_config(tmp_path / "etc") as glance:
        assert ((tmp_path / "store1").exists(), (tmp_path / "store2").exists()) == (False, True)
        assert f"{tmp_path / 'store1'} is missing" in caplog.text
        with pytest.raises(StoreUnavailable):
            glance.as_admin().images.delete(image)
        (tmp_path / "away").rename(tmp_path / "store1")
        assert downloaded(glance, image) == DATA


def test_one_missing_folder_of_several_hides_only_what_it_may_hold(tmp_path):
    store = file_store(tmp_path, *(f"filesystem_store_datadirs = {tmp_path}/{each}" for each in ("a:2", "b:1")))
    url, attempt = f"file://{path_of(store, b'data')}", Write(caller=Caller(), image_id=ID, attempt_id="a")
    (tmp_path / "b").rmdir()

    store.delete(url, ACCESS)
    with pytest.raises(DataNotFound):
        store.stat(url, ACCESS)
    for action in (
        lambda: store.delete(f"file://{tmp_path}/b/{ID}", ACCESS),
        lambda: store.delete(f"file://{tmp_path}/old/{ID}", ACCESS),
        lambda: store.open(f"file://{tmp_path}/old/{ID}", READ),
        lambda: store.find(ID, ACCESS),
        lambda: store.abandon(attempt),
    ):
        with pytest.raises(StoreUnavailable, match="folder is missing"):
            action()


def test_a_staging_folder_that_is_gone_is_made_again(glance, tmp_path):
    glance.as_admin().imports.stage(queued(glance), DATA)
    shutil.rmtree(tmp_path / "staging")

    glance.as_admin().imports.stage(image := queued(glance), DATA)

    assert (tmp_path / "staging" / image).read_bytes() == DATA


@pytest.mark.parametrize("spelling", ["old", "images/../old", "images/link", "images//./link"])
def test_a_file_outside_is_read_but_not_deleted(tmp_path, caplog, spelling):
    store, url = file_store(tmp_path), f"file://{tmp_path}/{spelling}/{ID}"
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / ID).write_bytes(b"theirs")
    (tmp_path / "images" / "link").symlink_to(tmp_path / "old")

    store.delete(url, ACCESS)

    assert drained(store.open(url, READ)) == b"theirs"
    assert f"{ID} is outside the store's folders" in caplog.text


def test_deleting_a_link_keeps_its_target(tmp_path):
    store = file_store(tmp_path)
    (tmp_path / "disk").write_bytes(b"theirs")
    (tmp_path / "images" / ID).symlink_to(tmp_path / "disk")

    store.delete(f"file://{tmp_path}/images/{ID}", ACCESS)

    assert (os.listdir(tmp_path / "images"), (tmp_path / "disk").read_bytes()) == ([], b"theirs")


def test_another_spelling_of_the_folder_is_inside(tmp_path):
    store = file_store(tmp_path)
    (tmp_path / "alias").symlink_to(tmp_path / "images")
    (tmp_path / "images" / "disk.img").write_bytes(b"ours")

    store.delete(f"file://{tmp_path}/alias/disk.img", ACCESS)

    assert not os.listdir(tmp_path / "images")


@pytest.mark.parametrize(
    ("name", "original", "is_deleted"),
    [
        pytest.param(ID, None, True, id="the folder was moved"),
        pytest.param(ID, b"ours", True, id="the folder was copied"),
        pytest.param(ID, b"other data", False, id="another file of that name"),
        pytest.param("disk.img", b"ours", False, id="not named as an image"),
    ],
)
def test_a_namesake_in_the_store_is_deleted_only_if_it_is_the_images(tmp_path, name, original, is_deleted):
    store = file_store(tmp_path)
    (tmp_path / "images" / name).write_bytes(b"ours")
    if original:
        (tmp_path / name).write_bytes(original)

    store.delete(f"file://{tmp_path}/{name}", ACCESS)

    assert ((tmp_path / "images" / name).exists(), (tmp_path / name).exists()) == (not is_deleted, bool(original))


@pytest.mark.parametrize("name", [f".{ID}.a.partial", f"images/../.{ID}.a.partial", f"images/{ID}"])
def test_discard_removes_only_the_stores_own_partial_files(tmp_path, name):
    store, entry = file_store(tmp_path), Entry(name=name, size=0, modified_at=None, image_id=ID)
    (tmp_path / name).touch()

    store.discard(replace(entry, attempt=f"{tmp_path}/{name}"), ACCESS)

    assert (tmp_path / name).exists()


@pytest.mark.parametrize(("perm", "folder", "file"), [(0, 0o750, 0o640), (600, 0o750, 0o600), (644, 0o755, 0o644)])
def test_new_files_are_closed_to_others_unless_configured(tmp_path, usual_umask, perm, folder, file):
    writer = begin(file_store(tmp_path, f"filesystem_store_file_perm = {perm}"))
    assert [mode_of(each) for each in (tmp_path / "images").iterdir()] == [file]

    writer.commit()
    assert [mode_of(each) for each in (tmp_path / "images").iterdir()] == [file]
    assert mode_of(tmp_path / "images") == folder


def test_a_folder_that_is_there_keeps_its_mode(tmp_path, usual_umask):
    (tmp_path / "images").mkdir()
    file_store(tmp_path)

    assert mode_of(tmp_path / "images") == 0o755


def test_staged_data_is_its_owners_alone(usual_umask, glance, tmp_path):
    glance.as_admin().imports.stage(image := queued(glance), DATA)

    assert (mode_of(tmp_path / "staging"), mode_of(tmp_path / "staging" / image)) == (0o700, 0o600)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_stores_belongs_to_the_folders_owner(tmp_path):
    store = file_store(tmp_path)
    os.chown(tmp_path / "images", 4242, 4343)

    status = os.stat(path_of(store, b"data"))

    assert (status.st_uid, status.st_gid) == (4242, 4343)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_staging_folder_that_another_user_made_in_tmp_is_refused(make_api, tmp_path):
    (folder := tmp_path / "tmp" / "staging").mkdir(parents=True)
    folder.parent.chmod(0o1777)
    os.chown(folder, 4242, 4242)
    api = make_api({"os_glance_staging_store": {"filesystem_store_datadir": folder}})

    answer = api.upload(api.create(), DATA, to="stage")

    assert (answer.status, "another user" in answer.text, os.listdir(folder)) == (503, True, [])
