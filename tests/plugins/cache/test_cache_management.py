import os
import threading
import time
import uuid

import pytest

from glance_core.errors import ConfigError
from glance_plugins.cache import keeper
from glance_plugins.wsgi import make_app
from tests.support.client import ADMIN, Client, identity, until
from tests.support.config import open_glance
from tests.support.databases import run_sql

DATA = b"0123456789" * 100
COMMON_KEYS = {"image_id", "size", "hits", "last_accessed", "last_modified"}


@pytest.mark.parametrize(
    ("driver", "more_keys", "nodes_status"),
    [("centralized_db", {"id", "checksum"}, 200), ("SQLite", set(), 409), ("xattr", set(), 409)],
)
def test_each_driver_counts_hits_and_prunes_the_least_recently_used(make_node, driver, more_keys, nodes_status):
    node = make_node(image_cache_driver=driver, image_cache_max_size=1500)
    used, unused = node.api.uploaded(DATA), node.api.uploaded(DATA)
    for age, image in ((60, used), (30, unused)):  # as another driver would have left them
        (node.folder / image).write_bytes(DATA)
        os.utime(node.folder / image, (time.time() - age,) * 2)
    node.api.download(used)

    assert {image: entry["hits"] for image, entry in node.entries().items()} == {used: 1, unused: 0}
    assert node.entries()[used].keys() == COMMON_KEYS | more_keys
    assert node.admin.get(f"/v2/cache/nodes/{used}").status == nodes_status
    assert node.admin.call("POST", "/v2/cache/prune").json == {"total_files_pruned": 1, "total_bytes_pruned": 1000}
    assert node.entries().keys() == {used}
    assert node.admin.call("DELETE", "/v2/cached_images").json == {"num_deleted": 1}
    assert node.entries() == {}


def test_nodes_keep_their_own_rows_in_one_database(make_node, new_database):
    database = new_database()
    one, two = make_node(name="one", database=database), make_node(name="two", database=database)
    image = one.cached(DATA)
    two.api.download(image)
    two.api.download(image)

    assert (one.entries()[image]["hits"], two.entries()[image]["hits"]) == (0, 1)
    assert one.admin.get(f"/v2/cache/nodes/{image}").json == ["http://one.invalid", "http://two.invalid"]
    assert one.api.call("DELETE", f"/v2/images/{image}").status == 204
    assert run_sql(database, "SELECT image_id, size, hits FROM cached_images") == [(image, 1000, 1)]
    assert two.api.call("DELETE", f"/v2/cache/{image}").status == 404
    assert two.admin.call("DELETE", f"/v2/cache/{image}").status == 204
    assert run_sql(database, "SELECT image_id FROM cached_images") == []


def test_fetching_needs_an_active_image_that_fits(make_node):
    node = make_node(image_cache_max_size=1000)
    fits, too_large = node.api.uploaded(DATA), node.api.uploaded(DATA + b"!")

    assert node.admin.call("PUT", f"/v2/cache/{node.api.create()}").status == 400
    assert node.admin.call("PUT", f"/v2/cache/{too_large}").status == 400
    assert node.api.download(too_large).body == DATA + b"!"
    assert node.api.call("PUT", f"/v2/cache/{fits}").status == 403
    assert node.api.acting_as(identity("p2")).call("PUT", f"/v2/cache/{fits}").status == 404
    assert node.admin.call("PUT", f"/v2/cache/{fits}").status == 202
    node.wait_for(fits)
    assert node.files() == {fits}


def test_the_rule_for_caching_sees_the_image_and_stands_alone(make_node):
    rules = 'cache_image: "project_id:%(owner)s"\nget_image: "!"\ndownload_image: "!"\n'
    node = make_node(files={"policy.yaml": rules})
    image = node.api.uploaded(DATA)

    assert node.admin.call("PUT", f"/v2/cache/{image}").status == 403
    assert node.api.call("PUT", f"/v2/cache/{image}").status == 202
    node.wait_for(image)


def test_rounds_fetch_the_queue_and_keep_the_size(make_node, monkeypatch):
    monkeypatch.setattr(keeper, "ROUND_SECONDS", 0.05)
    node = make_node(image_cache_max_size=1500)
    first, second = node.api.uploaded(DATA), node.api.uploaded(DATA)
    for image in (uuid.uuid4(), first, second):
        assert node.admin.call("PUT", f"/v2/queued_images/{image}").status == 200

    until(lambda: node.queued() == [] and len(node.entries()) == 1)


def test_an_unexpected_error_does_not_end_the_fetching(node, monkeypatch, caplog):
    broken, sound = node.api.uploaded(DATA), node.api.uploaded(DATA)

    def check_fetchable(cache, image):
        if image.id == broken:
            raise RuntimeError("a plugin's bug")

    monkeypatch.setattr(keeper, "check_fetchable", check_fetchable)
    for image in (broken, sound):
        assert node.admin.call("PUT", f"/v2/cache/{image}").status == 202

    node.wait_for(sound)
    assert "a plugin's bug" in caplog.text


def test_cleaning_removes_invalid_and_stalled_files(make_node):
    node = make_node(image_cache_stall_time=600)
    for name in ("invalid/any", "incomplete/stalled", "incomplete/busy", "notes.txt"):
        (node.folder / name).touch()
    os.utime(node.folder / "incomplete/stalled", (time.time() - 700,) * 2)

    assert node.admin.call("POST", "/v2/cache/clean").status == 200
    assert node.admin.call("DELETE", "/v2/cache").status == 204
    assert node.files() == {"incomplete/busy", "notes.txt"}


def test_clearing_takes_a_part(node):
    cached, queued = node.cached(DATA), str(uuid.uuid4())
    node.admin.call("PUT", f"/v2/queued_images/{queued}")

    def clear(part):
        return node.admin.call("DELETE", "/v2/cache", headers={"X-Image-Cache-Clear-Target": part}).status, node.files()

    assert clear("both") == (400, {cached, f"queue/{queued}"})
    assert clear("Queue") == (204, {cached})
    assert clear("cache") == (204, set())


def test_odd_ids_never_become_paths(node):
    (node.folder / "cache.db").touch()
    expected = {
        "PUT /v2/queued_images": 400,
        "DELETE /v2/queued_images": 200,
        "DELETE /v2/cached_images": 200,
        "PUT /v2/cache": 404,
        "DELETE /v2/cache": 404,
        "GET /v2/cache/nodes": 404,
    }
    for odd in ("..", "cache.db", "queue", "%00", "%F0%9F%92%BE", "x" * 300, f"{uuid.uuid4()}%0A"):
        assert {route: node.admin.call(*f"{route}/{odd}".split()).status for route in expected} == expected
    assert node.files() == {"cache.db"}


@pytest.mark.parametrize(
    ("flavor", "caches_downloads", "older_status"),
    [("trusted-auth", False, 404), ("trusted-auth+caching", True, 404), ("trusted-auth+cachemanagement", True, 200)],
)
def test_flavors(make_node, flavor, caches_downloads, older_status):
    node = make_node(flavor)
    node.api.download(image := node.api.uploaded(DATA))

    assert (image in node.entries()) is caches_downloads
    assert node.admin.get("/v2/cached_images").status == older_status


def test_without_a_folder_only_those_allowed_learn_it(api):
    assert api.get("/v2/cache").status == 403
    assert api.acting_as(ADMIN).get("/v2/cache").status == 404


@pytest.mark.parametrize("folder", [None, "/dev/null/cache"])
def test_a_caching_flavor_needs_a_usable_folder(make_node, folder):
    with pytest.raises(ConfigError, match="image_cache_dir"):
        make_node(image_cache_dir=folder)


def test_the_thread_starts_on_first_use_and_ends_with_the_service(tmp_path):
    before = set(threading.enumerate())
    with open_glance(tmp_path, {"DEFAULT": {"image_cache_dir": tmp_path / "cache"}}) as glance:
        admin = Client(make_app(glance), ADMIN)
        assert set(threading.enumerate()) <= before
        admin.get("/v2/cache")
        assert set(threading.enumerate()) - before

    assert set(threading.enumerate()) <= before
