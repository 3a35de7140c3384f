"""What Nova, Cinder and python-glanceclient rely on, tried with the real client against a real server."""

import hashlib
import io
import shutil

import glanceclient
import pytest
from glanceclient import exc

from glance_core.errors import DataInUse
from glance_plugins.stores.file import FileStore
from tests.support.client import ADMIN, MEMBER, identity, until
from tests.support.origin import LOOPBACK_ALLOWED
from tests.support.servers import Server

DATA = b"image data" * 1000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("services")
    options = {
        "enabled_backends": "store1:file,store2:file,store3:file,web:http",
        "image_cache_dir": workdir / "cache",
        "show_multiple_locations": True,
        "show_image_direct_url": True,
        "image_size_cap": len(DATA),
    }
    with Server(workdir, LOOPBACK_ALLOWED | {"DEFAULT": options}) as server:
        yield server


@pytest.fixture(scope="module")
def connect(server):
    def connect(headers):
        client = glanceclient.Client("2", endpoint=server.url)
        client.http_client.session.headers.update(headers)
        client.http_client.session.trust_env = False
        return client

    return connect


@pytest.fixture
def images(connect):
    return connect(MEMBER).images


def queued(images):
    return images.create(disk_format="raw", container_format="bare").id


def active(images, **options):
    images.upload(image := queued(images), io.BytesIO(DATA), **options)
    return image


def test_the_versions_unlock_image_tasks_and_the_cache_api(images, connect):
    assert images.get_associated_image_tasks(queued(images))["tasks"] == []
    assert connect(ADMIN).cache.list()["cached_images"] == []


def test_a_service_adds_a_location_and_reads_it_back(images, connect, origin):
    image, url = queued(images), origin.serve("/disk", DATA)
    service = connect(MEMBER | {"X-Roles": "service,reader"}).images

    service.add_image_location(image, url)

    until(lambda: images.get(image).os_hash_value)
    assert list(service.get_image_locations(image)) == [{"url": url, "metadata": {"store": "web"}}]


def test_the_older_way_to_add_and_read_a_location(images, origin):
    image, url = queued(images), origin.serve("/disk", DATA)

    images.add_location(image, url, {})

    shown = images.get(image)
    assert (shown.status, shown.direct_url, shown.locations[0]["url"]) == ("active", url, url)


def test_an_image_with_no_data_gives_no_iterator(images):
    assert images.data(queued(images)).wrapped is None


def test_a_download_is_verified_by_its_hash_and_has_its_md5(images, server):
    image = active(images)

    assert b"".join(images.data(image)) == DATA
    assert server.client.download(image).headers["Content-MD5"] == hashlib.md5(DATA).hexdigest()
    (server.workdir / "store1" / image).write_bytes(DATA[::-1])
    with pytest.raises(exc.HTTPServiceUnavailable, match="damaged"):
        b"".join(images.data(image))


def test_an_unavailable_store_gives_the_503_that_nova_retries(images, server):
    image, folder = queued(images), server.workdir / "store3"
    shutil.rmtree(folder)
    with pytest.raises(exc.HTTPServiceUnavailable):
        images.upload(image, io.BytesIO(DATA), backend="store3")

    folder.mkdir()
    images.upload(image, io.BytesIO(DATA), backend="store3")
    assert images.get(image).stores == "store3"


def test_statuses_become_the_exceptions_that_nova_maps(images, connect):
    image = queued(images)
    with pytest.raises(exc.HTTPUnauthorized):
        connect({}).images.get(image)
    with pytest.raises(exc.HTTPForbidden):
        images.update(image, visibility="public")
    with pytest.raises(exc.HTTPNotFound):
        connect(identity("p2")).images.get(image)
    with pytest.raises(exc.HTTPBadRequest):
        images.update(image, min_ram=-1)
    with pytest.raises(exc.HTTPOverLimit):
        images.upload(image, io.BytesIO(DATA + b"!"))


def test_data_in_use_gives_409_and_keeps_the_image(api, monkeypatch):
    def refuse(store, url, request):
        raise DataInUse("A volume was cloned from it.")

    image = api.uploaded(DATA)
    monkeypatch.setattr(FileStore, "delete", refuse)  # no built-in store has clones

    assert api.call("DELETE", f"/v2/images/{image}").status == 409
    assert api.holds(image, DATA)


def test_copy_image_as_nova_uses_it(images, connect, server):
    image, admin = active(images), connect(ADMIN).images

    admin.image_import(image, method="copy-image", stores=["store2"])

    shown = until(lambda: (each := images.get(image)).stores == "store1,store2" and each)
    assert (shown.os_glance_importing_to_stores, shown.os_glance_failed_import) == ("", "")
    with pytest.raises(exc.HTTPBadRequest, match="already present at store"):
        admin.image_import(image, method="copy-image", stores=["store2"])
    copy = {"method": {"name": "copy-image"}, "stores": ["store2"]}
    assert server.client.acting_as(ADMIN).call("POST", f"/v2/images/{queued(images)}/import", copy).status == 409


def test_patch_with_the_clients_own_dialect(images):
    image = images.create(name="before", old="1").id

    shown = images.update(image, remove_props=["old"], name="after", hw_disk_bus="scsi")

    assert (shown.name, shown.hw_disk_bus, "old" in shown) == ("after", "scsi", False)


def test_the_schema_lists_the_disk_formats_for_snapshots(connect):
    assert {"qcow2", "raw"} <= set(connect(MEMBER).schemas.get("image").raw()["properties"]["disk_format"]["enum"])


def test_results_carry_their_request_id(images):
    assert images.get(queued(images)).request_ids[0].startswith("req-")
