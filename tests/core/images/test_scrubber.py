import subprocess

import pytest

from glance_core import Edit, Status
from glance_core.errors import Conflict, Forbidden, NotFound
from glance_plugins.cli import manage, scrubber
from tests.support.client import until
from tests.support.config import data_files, open_glance
from tests.support.programs import BIN

DELAYED = {"delayed_delete": True}
WITH_HTTP = {"enabled_backends": "store1:file,web:http"}


def deleted(session, **fields):
    image = session.images.create(disk_format="raw", container_format="bare", **fields)
    session.images.upload(image.id, b"data")
    session.images.delete(image.id)
    return image.id


def run(command, tmp_path, *arguments):
    return command.main(["--config-dir", str(tmp_path / "etc"), *arguments])


@pytest.mark.parametrize("key", [None, "0123456789abcdef"])
def test_data_stays_until_it_is_scrubbed(make_session, new_database, tmp_path, key):
    session = make_session({"DEFAULT": DELAYED | {"metadata_encryption_key": key}}, database=new_database())
    image_id, admin = deleted(session), session.glance.as_admin()
    assert len(data_files(tmp_path)) == 1

    assert [admin.scrubber.run().removed for _ in range(2)] == [1, 0]

    assert not data_files(tmp_path)
    with pytest.raises(Conflict):
        admin.scrubber.restore(image_id)


def test_a_restored_image_is_whole(make_session, new_database, tmp_path):
    session = make_session({"DEFAULT": DELAYED}, database=new_database())
    image = session.images.create(disk_format="raw", container_format="bare", tags=["lts"], properties={"a": "1"})
    before = session.images.upload(image.id, b"data")
    session.members.add(image.id, "p2")
    session.images.delete(image.id)

    assert run(scrubber, tmp_path, "--restore", image.id) == 0

    after = session.images.get(image.id)
    assert (after.status, after.tags, after.properties) == (Status.ACTIVE, before.tags, before.properties)
    assert [member.member_id for member in session.members.list(image.id)] == ["p2"]
    assert session.glance.as_admin().scrubber.run().removed == 0
    assert session.images.download(image.id).read() == b"data"


def test_restoring_does_not_bring_back_what_was_removed_earlier(make_session):
    session = make_session({"DEFAULT": DELAYED})
    image = session.images.create(disk_format="raw", container_format="bare", properties={"a": "1"})
    session.images.edit(image.id, [Edit("remove", "a")])
    session.images.delete(session.images.upload(image.id, b"data").id)

    assert session.glance.as_admin().scrubber.restore(image.id).properties == {}


def test_scrub_time_is_a_grace_period(make_session, tmp_path):
    deleted(make_session({"DEFAULT": DELAYED | {"scrub_time": 3600}}))

    assert run(scrubber, tmp_path) == 0
    assert len(data_files(tmp_path)) == 1


def test_a_copy_that_cannot_be_removed_is_tried_again_and_survives_a_purge(make_session, tmp_path):
    path = tmp_path / "store1" / deleted(make_session({"DEFAULT": DELAYED}))
    path.unlink()
    path.mkdir()
    assert run(scrubber, tmp_path) == 1

    for purge in ("purge", "purge_images_table"):
        assert run(manage, tmp_path, "db", purge, "--age_in_days", "0") == 0
    path.rmdir()
    path.touch()

    assert run(scrubber, tmp_path) == 0
    assert not path.exists()


def test_only_admins_scrub_and_restore(make_session):
    session = make_session({"DEFAULT": DELAYED})

    with pytest.raises(Forbidden):
        session.scrubber.restore(deleted(session))
    with pytest.raises(Forbidden):
        session.scrubber.run()
    with pytest.raises(NotFound):
        session.glance.as_admin().scrubber.restore("nothing")


def test_the_daemon_keeps_scrubbing_until_it_is_told_to_stop(make_session, tmp_path):
    session = make_session({"DEFAULT": DELAYED | {"wakeup_time": 1}})
    command = [BIN / "glance-scrubber", "--config-dir", tmp_path / "etc", "--daemon"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as daemon:
        try:
            for _ in range(2):
                deleted(session)
                until(lambda: not data_files(tmp_path), 30)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


@pytest.mark.parametrize("key", [None, "fedcba9876543210"])
def test_a_scrubber_without_the_key_leaves_the_work_to_one_that_has_it(make_session, tmp_path, key, caplog):
    session = make_session({"DEFAULT": DELAYED | {"metadata_encryption_key": "0123456789abcdef"}})
    deleted(session)

    with open_glance(tmp_path, {"DEFAULT": DELAYED | {"metadata_encryption_key": key}}) as glance:
        assert glance.as_admin().scrubber.run().failed == 1

    assert "metadata_encryption_key" in caplog.text
    assert session.glance.as_admin().scrubber.run().removed == 1
    assert not data_files(tmp_path)


def test_a_location_that_failed_its_check_cannot_be_restored(make_session, origin):
    session = make_session({"DEFAULT": DELAYED | WITH_HTTP})
    image_id, url = session.images.create(disk_format="raw", container_format="bare").id, origin.serve("/a", b"wrong")
    session.tasks.wait(session.locations.add(image_id, url, os_hash_algo="md5", os_hash_value="0" * 32).id)
    session.images.delete(image_id)

    with pytest.raises(Conflict):
        session.glance.as_admin().scrubber.restore(image_id)


@pytest.mark.parametrize("work", ["hashing", "copy"])
def test_a_restored_image_is_free_of_the_task_that_its_deletion_ended(make_session, origin, tmp_path, work):
    config = {"DEFAULT": DELAYED | WITH_HTTP | {"worker_self_reference_url": "http://node1.test"}}
    session = make_session(config)
    image_id = session.images.create(disk_format="raw", container_format="bare").id
    if work == "hashing":
        task = session.locations.add(image_id, origin.trickling("/disk", bytes(5000)))
    else:
        session.tasks.wait(session.locations.add(image_id, origin.serve("/disk", bytes(5000))).id)
        origin.trickling("/disk", bytes(5000))
        task = session.glance.as_admin().imports.start(image_id, "copy-image")
    until(lambda: session.images.get(image_id).status is Status.ACTIVE)

    with open_glance(tmp_path, config) as other_worker:
        other_worker.as_admin().images.delete(image_id)
        origin.released.set()
        other_worker.as_admin().tasks.wait(task.id)
        image = other_worker.as_admin().scrubber.restore(image_id)

    assert not any(image.properties.values())
    assert (image.os_hash_algo is None) == (image.os_hash_value is None)


def test_data_waits_for_the_scrubber_in_a_folder_that_is_also_the_staging_area(make_session, tmp_path):
    deleted(make_session({"DEFAULT": DELAYED, "store1": {"filesystem_store_datadir": tmp_path / "staging"}}))

    assert len(data_files(tmp_path)) == 1


def test_a_restore_does_not_bring_back_what_was_removed_just_before(make_session, new_database, stored):
    session = make_session({"DEFAULT": DELAYED}, database=new_database())
    image_id = stored(session.images, b"data", tags=["kept", "removed"])
    for project in ("kept", "removed"):
        session.members.add(image_id, project)
    session.members.remove(image_id, "removed")
    session.images.remove_tag(image_id, "removed")
    session.images.delete(image_id)

    assert session.glance.as_admin().scrubber.restore(image_id).tags == {"kept"}
    assert [each.member_id for each in session.members.list(image_id)] == ["kept"]
