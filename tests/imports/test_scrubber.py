import subprocess

import pytest

from glance_core import Edit, Status
from glance_core.errors import Conflict, Forbidden, NotFound
from glance_plugins.cli import manage, scrubber
from tests.support.client import until
from tests.support.config import data_files
from tests.support.programs import BIN

DELAYED = {"delayed_delete": True}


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
