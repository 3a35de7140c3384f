"""What a Python programmer expects of the library: ids, pages, sorting, closing and types."""

import re
import subprocess
import sys
import threading
from importlib import metadata
from uuid import UUID, uuid4

import pytest

import glance_core
from glance_core import Filter
from glance_core.errors import Invalid, Unavailable
from tests.support.client import until
from tests.support.config import open_glance
from tests.support.programs import ROOT


@pytest.mark.parametrize("named", [lambda it: it, lambda it: UUID(it.id)], ids=["the object", "a UUID"])
def test_an_object_or_a_uuid_does_wherever_an_id_does(make_glance, tmp_path, named):
    session = make_glance({"DEFAULT": {"delayed_delete": True}}).as_admin()
    images, made = session.images, session.images.create(id=uuid4(), disk_format="raw", container_format="bare")
    image = named(made)

    session.imports.stage(image, b"data")
    assert session.imports.node_of(image) is None
    task = session.imports.start(image, "glance-direct", stores=["store1", "store2"])
    assert session.tasks.wait(named(task)).status == session.tasks.get(named(task)).status == "success"
    assert list(session.tasks.page(image_id=image)) == session.tasks.of_image(image) != []
    assert list(session.tasks.page(marker=named(task))) == list(images.page(marker=image)) == []
    assert list(images.list(id=image)) == list(images.list(Filter("id", "in", [image]))) == [images.get(image)]
    session.locations.remove(image, "store2")
    assert len(session.locations.list(image)) == 1
    images.add_tag(image, "tag"), images.remove_tag(image, "tag"), images.deactivate(image), images.reactivate(image)
    assert images.update(image, name="x").name == images.edit(image, []).name == "x"
    session.members.add(image, "p2")
    assert session.members.update(image, "p2", status="accepted") == session.members.get(image, "p2")
    session.members.remove(image, "p2")
    assert session.members.list(image) == []
    images.delete(image)
    assert session.scrubber.restore(image).id == images.save(image, tmp_path / "saved").id == made.id


@pytest.mark.parametrize("wrong", [None, 7, b"id", ["id"]])
def test_what_is_no_id_is_named(glance, wrong):
    session = glance.as_admin()

    for use in (session.images.get, session.images.delete, session.tasks.wait, session.scrubber.restore):
        with pytest.raises(Invalid, match="is named by its id"):
            use(wrong)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("catalog"), {"DEFAULT": {"api_limit_max": 2}}) as glance:
        images = glance.as_admin().images
        for name, disk_format in zip("caebd", ["raw", "iso", "raw", "raw", "iso"], strict=True):
            images.create(name=name, disk_format=disk_format)
        yield images


def names(images):
    return "".join(image.name for image in images)


def test_a_page_is_a_sequence_of_its_items(catalog):
    page = catalog.page(sort="name")

    assert (names(page), len(page), page[-1].name, bool(catalog.page(name="none"))) == ("ab", 2, "b", False)


@pytest.mark.parametrize(("limit", "found"), [(0, ""), (1, "a"), (2, "ab"), (3, "abc"), (9, "abcde"), (None, "abcde")])
def test_a_limit_is_the_most_that_list_gives(catalog, limit, found):
    assert names(catalog.list(sort="name", limit=limit)) == found


@pytest.mark.parametrize(
    ("sort", "found"),
    [
        ("name", "abcde"),
        ("name:desc", "edcba"),
        ("disk_format:desc, name", "bcead"),
        (["disk_format", "name"], "adbce"),
        (("name", "desc"), "edcba"),
        ([("disk_format", "asc"), "name:desc"], "daecb"),
    ],
)
def test_sort_takes_keys_and_pairs(catalog, sort, found):
    assert names(catalog.list(sort=sort)) == found


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"status": "actve"}, "status must be one of queued, .*not 'actve'"),
        ({"sort": "nmae"}, "sort key must be one of"),
        ({"sort": "-name"}, "sort key must be one of"),
        ({"sort": "name:up"}, "sort direction must be one of"),
        ({"sort": [("name",)]}, "Each entry of sort"),
        ({"sort": 3}, "sort must be"),
        ({"sort": {"name": "desc"}}, "sort must be"),
        ({"limit": -1}, "limit must be"),
    ],
)
def test_a_mistaken_listing_fails_at_once(catalog, query, cause):
    for listing in (catalog.page, catalog.list):
        with pytest.raises(Invalid, match=cause):
            listing(**query)


def test_an_unknown_status_is_an_error_in_a_filter_too(catalog):
    with pytest.raises(Invalid, match="not 'actve'"):
        catalog.page(Filter("status", "in", ["queued", "actve"]))


def test_a_closed_service_refuses_work(glance, stored):
    session = glance.as_admin()
    image, listing = stored(session.images, b"data"), session.images.list()
    glance.close()
    glance.close()

    uses = [glance.as_admin, glance.recover, glance.keep_recovering, glance.jobs.list, listing.__next__]
    uses += [session.images.create, session.images.page, session.info.stores, session.info.quotas, session.tasks.page]
    uses += [session.storage.usage, session.scrubber.run, lambda: session.images.download(image)]
    for use in uses:
        with pytest.raises(Unavailable, match="The service is closed"):
            use()


def test_an_upload_that_fails_after_the_close_is_still_undone(glance, queued, tmp_path):
    images = glance.as_admin().images

    def data():
        glance.close()
        yield b"too short"

    with pytest.raises(Invalid, match="ended after"):
        images.upload(image_id := queued(images), data(), size=100)
    with glance_core.Glance.from_config(tmp_path / "etc") as again:
        assert again.as_admin().images.get(image_id).status == "queued"


def test_no_import_begins_while_the_service_waits_for_the_last(session, queued, origin):
    url, image_id = {"uri": origin.trickling("/slow", b"data" * 1000)}, queued(session.images)
    session.imports.start(queued(session.images), "web-download", url)
    (closing := threading.Thread(target=session.glance.close)).start()
    until(lambda: session.glance._assembly.task_pool.get().is_draining)

    with pytest.raises(Unavailable, match="shutting down"):
        session.imports.start(image_id, "web-download", url)
    assert session.images.get(image_id).status == "queued"
    origin.released.set()
    closing.join()


def test_the_version_is_the_distributions():
    assert glance_core.__version__ == metadata.version("glance-core")


MISTAKES = """
from pathlib import Path
from uuid import uuid4

from glance_core import Glance, Status, Visibility

images = Glance.open("catalog").as_admin().images
image = images.create(id=uuid4(), name="x", disk_format="raw", tags=["lts"], visibility=Visibility.PUBLIC)
images.upload(image, Path("disk"), progress=lambda done, total: print(done + (total or 0)))
images.list(status=Status.ACTIVE, sort="name", limit=3)
images.create(nmae="x")  # caught
images.create(disk_format=3)  # caught
images.update(image, min_ram="512")  # caught
images.list(staus="active")  # caught
images.page(limit="3")  # caught
images.get(3)  # caught
[each.nmae for each in images.page()]  # caught
"""


@pytest.mark.slow
def test_mypy_catches_a_users_mistakes_and_passes_the_manual(tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    for page in ("README.md", "docs/library.md"):
        example = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
        (tmp_path / f"of_{(ROOT / page).stem.lower()}.py").write_text(example)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--explicit-package-bases", "."]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"MYPYPATH": str(ROOT)})

    caught = {f"mistakes.py:{number}" for number, line in enumerate(MISTAKES.split("\n"), 1) if "# caught" in line}
    assert set(re.findall(r"^(\S+?:\d+): error", done.stdout, re.MULTILINE)) == caught, done.stdout + done.stderr
