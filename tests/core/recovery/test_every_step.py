"""Each use case is interrupted at each of its steps in turn."""

import itertools
import signal
import uuid

import pytest

from glance_core.errors import NotFound
from tests.core.recovery.interruption import interrupted, work
from tests.support.client import until
from tests.support.config import data_files

pytestmark = pytest.mark.slow

FIRST, SECOND = b"first" * 1000, b"other" * 1000
OUTCOMES = {
    "upload": {"queued", "active"},
    "stage": {"queued", "uploading"},
    "glance-direct": {"uploading", "queued", "active"},
    "web-download": {"queued", "active"},
    "copy-image": {"active"},
    "delete": {"active", "gone"},
    "remove": {"active"},
    "task": {"gone", "queued", "active"},
}


def prepared(session, name):
    if name == "task":
        return str(uuid.uuid4())
    image_id = session.images.create(disk_format="raw", container_format="bare").id
    if name == "glance-direct":
        session.imports.stage(image_id, FIRST)
    if name in ("copy-image", "delete", "remove"):
        session.images.upload(image_id, FIRST)
    if name in ("delete", "remove"):
        work(session, "copy-image", image_id, None, None)
    return image_id


def status(session, image_id):
    try:
        return session.images.get(image_id).status
    except NotFound:
        return "gone"


def assert_at_rest(site, workdir, image_id, data):
    """The files are exactly those that the record promises, nothing is held, and every task tells the truth."""
    until(lambda: not site.leases(), 3)  # a lease ends just after its task
    session = site.as_admin()
    image = None if status(session, image_id) == "gone" else session.images.get(image_id)
    folders = [each.store for each in image.locations] if image else []
    if image and image.status == "uploading":
        folders = ["staging"]
    assert {path: path.read_bytes() for path in data_files(workdir)} == {
        workdir / folder / image_id: data for folder in folders
    }
    assert not [path for path in workdir.glob("st*/*") if path.is_dir()]
    assert all(task.has_ended for task in session.tasks.page().items)
    if image:
        assert "os_glance_import_task" not in image.properties
        assert not image.properties.get("os_glance_importing_to_stores")


def completed(session, name, image_id, url):
    """Bring the image to `active` by the same use case if that is possible, and return the data that it should have."""
    data = FIRST
    if status(session, image_id) == "queued":
        data = SECOND
        work(session, {"glance-direct": "stage", "task": "upload"}.get(name, name), image_id, SECOND, url)
    if name in ("copy-image", "remove") and len(session.images.get(image_id).locations) == 1:
        work(session, "copy-image", image_id, None, None)
    return data


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("name", OUTCOMES)
def test_work_is_done_or_undone_and_can_be_repeated(make_site, tmp_path, origin, name, how):
    site = make_site(stores=("store1", "store2"))
    session, outcomes = site.as_admin(), set()
    first, second = origin.serve("/first", FIRST), origin.serve("/second", SECOND)

    for step in itertools.count():
        image_id = prepared(session, name)
        with interrupted(tmp_path / "etc", step, how, name, image_id, FIRST, first) as was_reached:
            site.expire()
            site.recover()
            outcomes.add(outcome := status(session, image_id))
            if how == signal.SIGKILL:
                assert_at_rest(site, tmp_path, image_id, FIRST)
                if name in ("glance-direct", "web-download"):
                    succeeded = [task.status == "success" for task in session.tasks.of_image(image_id)]
                    assert any(succeeded) == (outcome == "active")
            data = FIRST if name == "task" else completed(session, name, image_id, second)
        assert_at_rest(site, tmp_path, image_id, data)
        if status(session, image_id) != "gone":
            session.images.delete(image_id)
        if not was_reached:
            break

    assert outcomes == OUTCOMES[name]
