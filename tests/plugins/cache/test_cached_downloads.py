import os
import resource
import shutil
import time

import pytest

from glance_core.errors import StoreUnavailable
from glance_plugins.cache import readers
from glance_plugins.wsgi import make_app
from tests.support.client import identity, until
from tests.support.disks import noise
from tests.support.servers import Server

DATA = bytes(range(256)) * 40


@pytest.fixture
def served(make_glance, tmp_path):
    """The library's side of a service that serves HTTP, where a download can be read piece by piece."""
    glance = make_glance({"DEFAULT": {"image_cache_dir": tmp_path / "cache"}}, flavor="trusted-auth+caching")
    make_app(glance)
    return glance.as_admin().images


def stored(images):
    return images.upload(images.create(disk_format="raw", container_format="bare").id, DATA).id


def files(tmp_path):
    return {str(path.relative_to(tmp_path / "cache")) for path in (tmp_path / "cache").rglob("*") if path.is_file()}


def test_a_hit_needs_no_store_and_serves_ranges(node, tmp_path):
    image = node.cached(DATA)
    (tmp_path / "store1" / image).unlink()

    assert node.api.download(image).body == DATA
    assert node.api.download(image, {"Range": "bytes=300-399"}).body == DATA[300:400]
    assert node.entries()[image]["hits"] == 1


def test_policy_comes_before_the_cache(node):
    image = node.cached(DATA)

    assert node.api.acting_as(identity("p2")).download(image).status == 404
    assert node.admin.call("POST", f"/v2/images/{image}/actions/deactivate").status == 204
    assert node.api.download(image).status == 403
    assert node.entries()[image]["hits"] == 0


def test_a_range_is_not_cached(node):
    assert node.api.download(node.api.uploaded(DATA), {"Range": "bytes=0-9"}).body == DATA[:10]
    assert node.files() == set()


def test_data_with_the_wrong_hash_is_not_cached(node, tmp_path):
    image = node.api.uploaded(DATA)
    (tmp_path / "store1" / image).write_bytes(DATA[::-1])

    node.api.download(image)

    assert node.files() == {f"invalid/{image}"}


@pytest.mark.parametrize("damage", ["short", "older than the image"])
def test_a_wrong_file_is_replaced_and_not_served(node, damage):
    image = node.cached(DATA)
    (node.folder / image).write_bytes(b"short" if damage == "short" else DATA[::-1])
    if damage != "short":
        os.utime(node.folder / image, (0, 0))

    assert node.api.download(image).body == DATA
    assert (node.folder / image).read_bytes() == DATA


def test_deleting_an_image_evicts_it(node):
    assert node.api.call("DELETE", f"/v2/images/{node.cached(DATA)}").status == 204
    assert node.files() == set()


def test_a_broken_folder_harms_no_download(node, caplog):
    image = node.api.uploaded(DATA)
    shutil.rmtree(node.folder)
    node.folder.write_text("not a folder")

    assert node.api.download(image).body == DATA
    assert "is not cached" in caplog.text
    assert node.admin.get("/v2/cache").status == 503
    assert node.api.call("DELETE", f"/v2/images/{image}").status == 204
    assert "Traceback" not in caplog.text


def test_a_full_disk_harms_no_download(served, tmp_path):
    image, limits = stored(served), resource.getrlimit(resource.RLIMIT_FSIZE)
    with served.download(image) as data:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            received = data.read()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert received == DATA
    assert files(tmp_path) == set()


def test_a_hang_up_leaves_nothing(served, tmp_path, caplog):
    with served.download(image := stored(served)) as data:
        data.read(100)
        assert files(tmp_path) == {f"incomplete/{image}"}

    assert files(tmp_path) == set()
    assert "cache" not in caplog.text


def test_of_two_downloads_the_first_fills_the_cache(served, tmp_path):
    image = stored(served)
    with served.download(image) as first, served.download(image) as second:
        assert second.read() == DATA
        assert files(tmp_path) == {f"incomplete/{image}"}
        assert first.read() == DATA

    assert files(tmp_path) == {image}


def test_a_writer_that_lost_its_file_does_not_publish_its_successors(served, tmp_path):
    image = stored(served)
    with served.download(image) as first:
        (tmp_path / "cache/incomplete" / image).unlink()
        with served.download(image) as second:
            assert first.read() == DATA
            assert files(tmp_path) == {f"incomplete/{image}"}
            assert second.read() == DATA

    assert (tmp_path / "cache" / image).read_bytes() == DATA


def test_an_image_deleted_during_its_download_is_not_cached(served, tmp_path):
    with served.download(image := stored(served)) as data:
        served.delete(image)
        assert data.read() == DATA

    assert files(tmp_path) == set()


def test_a_large_image_is_cached_when_its_download_closes(served, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "_QUICK_TO_SYNC_BYTES", 100)
    with served.download(image := stored(served)) as data:
        assert data.read() == DATA
        assert image not in files(tmp_path)

    assert files(tmp_path) == {image}


def test_a_file_that_fails_midway_gives_way_to_the_store(served, tmp_path):
    with served.download(image := stored(served)) as data:
        data.read()
    with served.download(image, offset=7) as data:
        os.truncate(tmp_path / "cache" / image, 1000)
        assert data.read() == DATA[7:]

    assert files(tmp_path) == set()


@pytest.mark.parametrize(("idle", "taken_over"), [(10, False), (1000, True)])
def test_a_dead_writers_file_is_taken_over(node, idle, taken_over):
    image = node.api.uploaded(DATA)
    (partial := node.folder / "incomplete" / image).write_bytes(b"half")
    os.utime(partial, (time.time() - idle,) * 2)

    assert node.api.download(image).body == DATA
    assert (image in node.entries()) is taken_over


def test_the_library_leaves_the_cache_alone(make_glance, tmp_path):
    glance = make_glance({"DEFAULT": {"image_cache_dir": tmp_path / "cache"}}, flavor="trusted-auth+caching")
    images = glance.as_admin().images
    with images.download(stored(images)) as data:
        data.read()

    assert not (tmp_path / "cache").exists()


def test_forked_workers_share_the_cache(tmp_path):
    config = {"DEFAULT": {"image_cache_dir": tmp_path / "cache"}}
    with Server(tmp_path, config, workers=2, flavor="trusted-auth+caching") as server:
        image, admin = server.client.uploaded(DATA), server.client.acting_as(identity("p0", "admin"))
        assert admin.call("PUT", f"/v2/cache/{image}").status == 202
        until(lambda: admin.get("/v2/cache").json["cached_images"])
        (tmp_path / "store1" / image).unlink()

        assert [server.client.download(image).body for _ in range(4)] == [DATA] * 4
        assert server.client.download(image, {"Range": "bytes=300-399"}).body == DATA[300:400]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("size", [1000, 3 << 20])
def test_a_cached_file_that_rots_is_dropped_and_no_store_is_blamed(node, size, caplog):
    image = node.cached(data := noise(size))
    (node.folder / image).write_bytes(data[::-1])

    if size > 1 << 20:
        with pytest.raises(StoreUnavailable, match="damaged"):
            node.api.download(image)

    assert node.api.download(image).body == (node.folder / image).read_bytes() == data
    assert "is marked" not in caplog.text
