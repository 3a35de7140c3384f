"""`user_storage_quota` holds whichever way data comes in, and however many transfers end together."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_core import Edit
from glance_core.errors import LimitExceeded
from tests.support.config import data_files

DATA = bytes(800)
QUOTA = {"user_storage_quota": 1000}


def outcomes(attempt, images):
    with ThreadPoolExecutor(len(images)) as pool:
        errors = [future.exception() for future in [pool.submit(attempt, image) for image in images]]
    assert all(error is None or isinstance(error, LimitExceeded) for error in errors), errors
    return errors.count(None)


@pytest.mark.parametrize("way", ["upload", "stage"])
def test_one_of_the_transfers_that_end_together_fits(make_session, new_database, queued, tmp_path, way):
    session, together = make_session({"DEFAULT": QUOTA}, database=new_database()), threading.Barrier(6)
    send = session.images.upload if way == "upload" else session.imports.stage

    def data():
        yield DATA
        together.wait(30)

    assert outcomes(lambda image: send(image, data()), [queued(session.images) for _ in range(6)]) == 1
    assert len(data_files(tmp_path)) == 1


@pytest.mark.parametrize("way", ["web-download", "location", "patch"])
def test_one_of_the_imports_and_locations_that_end_together_fits(make_session, queued, origin, way):
    web = {"enabled_backends": "store1:file,web:http", "show_multiple_locations": True}
    session, url = make_session({"DEFAULT": QUOTA | web}), origin.serve("/disk", DATA)

    def attempt(image):
        if way == "patch":
            session.images.edit(image, [Edit("set", "locations", {"url": url, "metadata": {}})])
            return
        task = (
            session.locations.add(image, url) if way == "location" else session.imports.start(image, way, {"uri": url})
        )
        if (task := session.tasks.wait(task.id)).status == "failure":
            assert "quota" in task.message
            raise LimitExceeded

    assert outcomes(attempt, [queued(session.images) for _ in range(6)]) == 1
    assert [each.status for each in session.images.list()].count("active") == 1


def test_staged_data_counts_but_not_against_its_own_import(make_session, queued):
    session = make_session({"DEFAULT": QUOTA})
    with pytest.raises(LimitExceeded, match="1000 bytes are left"):
        session.imports.stage(staged := queued(session.images), DATA * 2)
    session.imports.stage(staged, DATA)

    with pytest.raises(LimitExceeded, match="200 bytes are left"):
        session.images.upload(queued(session.images), DATA)

    assert session.tasks.wait(session.imports.start(staged, "glance-direct").id).status == "success"


def test_a_project_over_its_quota_can_still_make_an_empty_image(make_session, queued, tmp_path):
    images = make_session().images
    images.upload(queued(images), DATA * 2)
    images = make_session({"DEFAULT": QUOTA}, database=f"sqlite:///{tmp_path}/glance.sqlite").images

    assert images.upload(queued(images), b"").status == "active"
