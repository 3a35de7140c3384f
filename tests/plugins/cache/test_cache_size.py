"""The cache stays within image_cache_max_size at every moment."""

import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_plugins.cache import room
from glance_plugins.cache.folder import CacheFolder
from glance_plugins.cache.hooks import ActiveCache
from glance_plugins.wsgi import make_app
from tests.support.disks import MIB, noise
from tests.support.servers import Server

DATA = noise(10_000)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def images(make_glance, cache):
    """Those of a service whose cache has room for two."""
    config = {"DEFAULT": {"image_cache_dir": cache, "image_cache_max_size": 2 * len(DATA)}}
    make_app(glance := make_glance(config, flavor="trusted-auth+caching"))
    return glance.as_admin().images


def stored(images, data=DATA):
    return images.upload(images.create(disk_format="raw", container_format="bare").id, data).id


def fetched(images, data=DATA):
    with images.download(image := stored(images, data)) as download:
        assert download.read() == data
    return image


def files(cache):
    return {str(path.relative_to(cache)) for path in cache.rglob("*") if path.is_file()}


def test_the_least_recently_used_goes_before_the_first_byte_is_written(images, cache):
    used, _ = fetched(images), fetched(images)
    images.download(used).close()

    with images.download(new := stored(images)) as download:
        assert files(cache) == {used, f"incomplete/{new}"}
        download.read()

    assert files(cache) == {used, new}


def test_fills_count_in_full_and_what_cannot_fit_is_served_all_the_same(images, cache):
    with images.download(first := stored(images)), images.download(second := stored(images)):
        fetched(images)

        assert files(cache) == {f"incomplete/{first}", f"incomplete/{second}"}


def test_nothing_is_evicted_for_an_image_that_would_still_not_fit(images, cache):
    busy, idle = fetched(images), fetched(images)

    with images.download(busy):
        fetched(images, DATA * 2)
        assert files(cache) == {busy, idle}
        new = fetched(images)

    assert files(cache) == {busy, new}


def test_a_deleted_image_counts_until_its_last_reader_is_done(images, cache):
    deleted = fetched(images)

    with images.download(deleted) as last:
        with images.download(deleted):
            images.delete(deleted)
        assert fetched(images, DATA * 2) not in files(cache)
        assert last.read() == DATA

    assert files(cache) == set()
    assert {fetched(images, DATA * 2)} == files(cache)


@pytest.mark.parametrize(
    ("folder", "is_old", "gives_way"),
    [("invalid", False, True), ("incomplete", True, True), ("incomplete", False, False)],
)
def test_left_over_files_count_and_go_first(images, cache, folder, is_old, gives_way):
    old, left_over = fetched(images), f"{folder}/{stored(images)}"
    (cache / left_over).write_bytes(DATA)
    if is_old:
        os.utime(cache / left_over, (0, 0))

    assert {fetched(images), old if gives_way else left_over} == files(cache)


def test_a_store_that_gives_too_much_does_not_overfill_it(images, cache):
    active = images._call.assembly.context.shared(ActiveCache)
    writer = active.cache.open_writer(images.get(stored(images)))

    for _ in range(5):
        writer.write(DATA)

    assert (writer.is_open, CacheFolder(cache).size()) == (False, len(DATA))


def test_a_frozen_workers_lock_holds_up_no_download(images, cache, monkeypatch):
    monkeypatch.setattr(room, "_LOCK_SECONDS", 0.05)
    fcntl.flock(folder := os.open(cache, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        fetched(images)
    finally:
        os.close(folder)

    assert files(cache) == set()


@pytest.mark.slow
def test_workers_that_fill_and_read_at_once_stay_within_it(tmp_path, cache):
    data, done = noise(2 * MIB), threading.Event()
    config = {"DEFAULT": {"image_cache_dir": cache, "image_cache_max_size": 3 * len(data)}}

    def peak():
        """Under the cache's lock, or a file that goes and one that comes might both be seen."""
        sizes, space = [], room.Room(CacheFolder(cache), 0)
        while not done.wait(0.005):
            with space.locked():
                sizes.append(CacheFolder(cache).size())
        return max(sizes)

    with Server(tmp_path, config, workers=2, flavor="trusted-auth+caching") as node, ThreadPoolExecutor(9) as pool:
        images, watch = [node.client.uploaded(data) for _ in range(10)], pool.submit(peak)
        try:
            assert all(pool.map(lambda image: node.client.download(image).body == data, images * 5))
        finally:
            done.set()

    assert watch.result() == 3 * len(data)
    assert "Traceback" not in node.log.read_text()
