import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_core import Caller
from glance_core.errors import ConfigError, LimitExceeded
from glance_core.ports import Usage
from glance_plugins.quotas import factory
from tests.support.client import OCTETS, until
from tests.support.disks import MIB
from tests.support.keystone import LIMITS, REGION
from tests.support.processes import free_port
from tests.support.servers import Server


@pytest.fixture(scope="module")
def server(keystone_config, tmp_path_factory):
    per_image = {"image_member_quota": 1, "image_property_quota": 1, "image_tag_quota": 1}
    config = keystone_config(DEFAULT={**per_image, "user_storage_quota": 1})  # the last has no effect here
    with Server(tmp_path_factory.mktemp("server"), config, flavor="keystone") as server:
        yield server


@pytest.fixture
def limited(server, new_user):
    """A function that returns the client of a new project with the given limits."""
    return lambda **limits: server.client.acting_as(new_user(**limits).headers)


@pytest.fixture
def quotas(make_glance, keystone_config):
    return factory(make_glance(keystone_config()).context)


def refuses(answer, name):
    return answer.status == 413 and name in answer.text


def test_image_count_total(limited):
    client = limited(image_count_total=2)
    first, _ = client.create(), client.create()

    assert refuses(client.call("POST", "/v2/images", {}), "image_count_total")

    client.call("DELETE", f"/v2/images/{first}")
    client.create()


def test_image_size_total_counts_the_declared_size(limited, server):
    client = limited(image_size_total=3)
    client.uploaded(bytes(2 * MIB))
    image, files = client.create(), server.data_files()

    assert refuses(client.upload(image, bytes(2 * MIB)), "image_size_total")
    assert (client.show(image)["status"], server.data_files()) == ("queued", files)
    assert client.upload(image, bytes(MIB)).status == 204


@pytest.mark.parametrize(("to", "limit"), [("file", "image_size_total"), ("stage", "image_stage_total")])
def test_data_of_unknown_size_is_held_to_the_limit(limited, to, limit):
    client = limited(**{limit: 1})

    assert refuses(client.upload(client.create(), iter([bytes(2 * MIB)]), to=to), limit)
    assert client.upload(client.create(), iter([bytes(MIB)]), to=to).status == 204


def test_requests_that_end_together_keep_to_the_limits(limited):
    client, together = limited(image_size_total=3, image_count_total=4), threading.Barrier(4)

    def data():
        yield bytes(2 * MIB)
        together.wait(30)

    with ThreadPoolExecutor(8) as pool:
        fields = {"disk_format": "raw", "container_format": "bare"}
        created = list(pool.map(lambda _: client.call("POST", "/v2/images", fields), range(8)))
        images = [each.json["id"] for each in created if each.status == 201]
        assert len(images) == 4
        assert sorted(pool.map(lambda image: client.upload(image, data()).status, images)) == [204, 413, 413, 413]


def test_image_count_uploading(limited, server):
    client = limited(image_count_uploading=1)
    first, second, files = client.create(), client.create(), server.data_files()

    def slowly():
        yield b"begun"
        until(lambda: server.data_files() - files)
        assert refuses(client.upload(second, b"data"), "image_count_uploading")

    assert client.call("PUT", f"/v2/images/{first}/file", slowly(), OCTETS).status == 204
    assert client.upload(second, b"data").status == 204


def test_staging_and_import_are_held_to_their_limits(quotas, new_user, images):
    user = new_user(image_stage_total=3, image_count_uploading=1, image_size_total=2)
    request = {"caller": Caller(project_id=user.project_id), "image": images.create()}

    def using(in_transfer=1, stored=0):
        return lambda project: Usage(images=9, images_in_transfer=in_transfer, stored_bytes=stored, staged_bytes=MIB)

    quotas.check_stage(**request, size=3 * MIB - 1, usage=using())
    with pytest.raises(LimitExceeded, match="image_stage_total"):
        quotas.check_stage(**request, size=3 * MIB, usage=using())
    with pytest.raises(LimitExceeded, match="image_count_uploading"):
        quotas.check_stage(**request, size=None, usage=using(in_transfer=2))
    quotas.check_import(**request, usage=using(stored=2 * MIB))
    with pytest.raises(LimitExceeded, match="image_size_total"):
        quotas.check_import(**request, usage=using(stored=3 * MIB))


def test_usage_shows_own_limits_over_registered_ones(limited):
    client = limited(image_size_total=7, image_count_total=-1)
    client.uploaded(bytes(2 * MIB - 1))
    client.create()

    assert client.get("/v2/info/usage").json["usage"] == {
        "image_size_total": {"limit": 7, "usage": 1},
        "image_stage_total": {"limit": LIMITS["image_stage_total"], "usage": 0},
        "image_count_total": {"limit": -1, "usage": 2},
        "image_count_uploading": {"limit": LIMITS["image_count_uploading"], "usage": 0},
    }


def test_a_new_limit_holds_at_once(server, keystone, new_user):
    user = new_user()
    client = server.client.acting_as(user.headers)
    client.create()

    keystone.set_limits(user.project_id, image_count_total=1)

    assert refuses(client.call("POST", "/v2/images", {}), "image_count_total")


def test_the_quotas_of_one_image_hold_beside_the_limits(server, alice):
    client = server.client.acting_as(alice.headers)
    image = client.create(tags=["one"], first="property")
    assert client.call("POST", f"/v2/images/{image}/members", {"member": "one"}).status == 200

    assert refuses(client.call("POST", f"/v2/images/{image}/members", {"member": "two"}), "members")
    assert refuses(client.call("PUT", f"/v2/images/{image}/tags/two"), "tags")
    assert refuses(client.patch(image, {"op": "add", "path": "/second", "value": "property"}), "properties")


def test_user_storage_quota_holds_where_the_limits_are_off(keystone_api):
    api = keystone_api(DEFAULT={"use_keystone_limits": False, "user_storage_quota": "1KB"})
    api.uploaded(bytes(1000))

    assert refuses(api.upload(api.create(), bytes(25)), "storage quota")
    assert api.get("/v2/info/usage").json == {"usage": {}}


def test_two_services_find_the_limits_of_their_own_regions(keystone, keystone_api):
    keystone.add_endpoint("image", f"http://127.0.0.1:{free_port()}", "Unregistered")
    lookup = {"endpoint_id": None, "endpoint_service_type": "image", "endpoint_interface": "internalURL"}
    here, there, unsure = (
        keystone_api(oslo_limit={**lookup, "endpoint_region_name": region}) for region in (REGION, "Unregistered", None)
    )

    assert [api.call("POST", "/v2/images", {}).status for api in (here, there, unsure)] == [201, 413, 503]


@pytest.mark.parametrize("fault", ["down", "wrong password", "unknown endpoint"])
def test_limits_that_cannot_be_read_refuse_with_503(keystone_api, fault):
    change = {
        "down": {"auth_url": f"http://127.0.0.1:{free_port()}/v3"},
        "wrong password": {"password": "wrong"},
        "unknown endpoint": {"endpoint_id": "absent"},
    }[fault]
    api = keystone_api(oslo_limit={**change, "connect_retries": 0})

    for answer in (api.call("POST", "/v2/images", {}), api.get("/v2/info/usage")):
        assert (answer.status, "Keystone" in answer.text) == (503, True)
    assert api.listed() == []


def test_an_upload_waits_for_a_silent_keystone_only_so_long(keystone_api, keystone):
    api = keystone_api(oslo_limit={"timeout": 2, "connect_retries": 0})
    image = api.create()

    with keystone.frozen():
        assert api.upload(image, b"data").status == 503

    assert api.upload(image, b"data").status == 204


@pytest.mark.parametrize(
    "change",
    [{"endpoint_id": None}, {"auth_type": None}, {"auth_type": "pasword"}, {"password": None}, {"timeout": "long"}],
    ids=str,
)
def test_a_bad_option_stops_start_up(keystone_api, change):
    with pytest.raises(ConfigError, match=rf"\[oslo_limit\] {next(iter(change))}:"):
        keystone_api(oslo_limit=change)


def test_the_library_is_needed_only_when_limits_are_on(make_glance, monkeypatch):
    monkeypatch.setitem(sys.modules, "keystoneauth1", None)
    monkeypatch.delitem(sys.modules, "glance_plugins.quotas.keystone", raising=False)
    make_glance()

    with pytest.raises(ConfigError, match=r"glance-core\[limits\]"):
        make_glance({"DEFAULT": {"use_keystone_limits": True}})
