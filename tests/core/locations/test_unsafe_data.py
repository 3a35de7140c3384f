"""A disk that points at other files comes in neither as a location nor as a copy."""

import hashlib
import io
import tarfile

import pytest

from glance_core import Edit
from glance_core.errors import InvalidImageData
from glance_core.ports import Findings
from tests.support.catalog import edit, folder_of, stored, stores_of
from tests.support.disks import MIB, disk, noise, run
from tests.support.origin import LOOPBACK_ALLOWED, reply

pytestmark = pytest.mark.programs

WEB = {"enabled_backends": "store1:file,store2:file,web:http", "show_multiple_locations": True}


@pytest.fixture(scope="module")
def overlay(tmp_path_factory):
    path = tmp_path_factory.mktemp("disk") / "overlay"
    run("qemu-img", "create", "-f", "qcow2", "-u", "-b", "/nonexistent/base", "-F", "raw", path, "4M")
    return path.read_bytes()


@pytest.mark.parametrize("container", ["bare", "ovf"])
@pytest.mark.parametrize("hashes", [True, False])
@pytest.mark.parametrize("is_claimed", [True, False])
def test_an_added_location_is_never_active(make_session, origin, overlay, is_claimed, hashes, container):
    def serve(handler):
        statuses.add(session.images.get(image).status)
        reply(handler, overlay)

    session, statuses = make_session({"DEFAULT": WEB | {"do_secure_hash": hashes}}), set()
    image = session.images.create(disk_format="qcow2", container_format=container)
    claim = {"os_hash_algo": "sha512", "os_hash_value": hashlib.sha512(overlay).hexdigest()} if is_claimed else {}

    task = session.tasks.wait(session.locations.add(image, origin.serve("/disk", serve), **claim).id)

    image = session.images.get(image)
    assert ("backing file" in task.message, image.status, image.locations) == (True, "queued", ())
    assert statuses == {"importing"}


@pytest.mark.parametrize("op", ["set", "replace"])
def test_a_patch_is_refused(make_session, origin, overlay, op):
    images, offer = make_session({"DEFAULT": WEB}).images, {"url": origin.serve("/disk", overlay), "metadata": {}}
    image = images.create(disk_format="raw", container_format="bare")

    with pytest.raises(InvalidImageData, match="backing file"):
        images.edit(image, [Edit(op, "locations", offer if op == "set" else [offer])])
    assert images.get(image).status == "queued"


def test_a_server_that_swaps_the_disk_after_the_first_look_is_found_out(make_session, origin, overlay):
    session = make_session({"DEFAULT": WEB})
    image = session.images.create(disk_format="qcow2", container_format="bare")
    url = origin.serve("/disk", lambda it: reply(it, bytes(len(overlay)) if "Range" in it.headers else overlay))

    task = session.tasks.wait(session.locations.add(image, url).id)

    image = session.images.get(image)
    assert ("backing file" in task.message, image.status, image.locations, image.size) == (True, "queued", (), None)


def test_a_safe_disk_of_another_format_is_taken_after_its_head(make_session, origin):
    session = make_session({"DEFAULT": WEB | {"do_secure_hash": False}})
    image = session.images.create(disk_format="raw", container_format="bare")

    assert session.tasks.wait(session.locations.add(image, origin.serve("/disk", disk())).id).status == "success"
    assert [each.headers["Range"] for each in origin.seen if "Range" in each.headers] == [f"bytes=0-{MIB - 1}"]


def test_a_compressed_ova_is_searched_in_two_requests(make_session, origin, overlay):
    with tarfile.open(fileobj=(ova := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for name, data in (("first.img", noise(5 * MIB)), ("second.qcow2", overlay)):
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    session = make_session({"DEFAULT": WEB | {"do_secure_hash": False}})
    image = session.images.create(disk_format="qcow2", container_format="ova")

    task = session.tasks.wait(session.locations.add(image, origin.serve("/vm", ova.getvalue())).id)

    assert ("backing file" in task.message, sum("Range" in each.headers for each in origin.seen)) == (True, 2)


def test_an_inspector_that_cannot_sample_sees_all_of_a_location(make_glance_service, origin):
    class Picky:
        def begin(self, request):
            return self

        def feed(self, chunk):
            if b"unsafe" in bytes(chunk):
                raise InvalidImageData("It is unsafe.")

        def finish(self):
            return Findings()

    config = LOOPBACK_ALLOWED | {"DEFAULT": {"enabled_backends": "local:file,web:http", "do_secure_hash": False}}
    session = make_glance_service(config, inspectors={"picky": lambda context: Picky()}).as_admin()
    image = session.images.create(disk_format="raw", container_format="bare")
    url = origin.serve("/disk", bytes(2 * MIB) + b"unsafe")

    assert session.tasks.wait(session.locations.add(image, url).id).message == "It is unsafe."


def test_an_unsafe_disk_that_is_stored_already_is_not_copied(make_glance, overlay):
    glance = make_glance({"DEFAULT": {"enabled_import_methods": "[copy-image]"}})
    admin, image_id = glance.as_admin(), stored(glance, "store1")
    (folder_of(glance, "store1") / image_id).write_bytes(overlay)
    hashes = {"checksum": hashlib.md5(overlay).hexdigest(), "os_hash_value": hashlib.sha512(overlay).hexdigest()}
    edit(glance, image_id, size=len(overlay), **hashes)

    task = admin.tasks.wait(admin.imports.start(image_id, "copy-image", stores=["store2"]).id)

    assert ("backing file" in task.message, stores_of(glance, image_id)) == (True, ["store1"])
