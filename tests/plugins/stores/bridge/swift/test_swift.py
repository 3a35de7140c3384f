"""The bridge over the swift driver, on a real Swift behind a real Keystone, and beside Glance."""

import contextlib
import json

import pytest
import swiftclient

from glance_core import Caller
from glance_core.errors import ConfigError, StoreUnavailable
from glance_core.ports import Read
from glance_core.testing import StoreContract
from tests.support.bridge import CALLER, MIB, LongAttempts, attempt, bridged, drained, named, noise, single
from tests.support.client import ADMIN
from tests.support.keystone import PASSWORD, Keystone
from tests.support.reference import Reference
from tests.support.servers import Server
from tests.support.swift import PROJECT, USER, Swift

SEGMENTS = {"swift_store_large_object_size": 4, "swift_store_large_object_chunk_size": 2}
COMMON = {"swift_store_create_container_on_put": True, **SEGMENTS}

# The warnings are keystoneclient's, under swiftclient.
pytestmark = [pytest.mark.servers, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(scope="module")
def swift(tmp_path_factory):
    with (
        Keystone(tmp_path_factory.mktemp("keystone")) as keystone,
        contextlib.closing(Swift(tmp_path_factory.mktemp("swift"), keystone)) as server,
    ):
        yield server


@pytest.fixture(scope="module")
def by_reference(swift):
    return {"swift_store_config_file": swift.accounts_file(), "default_swift_reference": "ref1", **COMMON}


@pytest.fixture(scope="module")
def by_key(swift):
    """An account's options in the older form, which puts the key in each location."""
    account = {"auth_address": swift.keystone.url, "user": f"{PROJECT}:{USER}", "key": PASSWORD}
    return {f"swift_store_{name}": value for name, value in account.items()} | COMMON


@pytest.fixture(scope="module")
def token(swift):
    return swift.keystone.token(USER, PROJECT)


@pytest.fixture
def contents(swift, token):
    def contents():
        client = swiftclient.Connection(preauthurl=swift.account_url(swift.project_id), preauthtoken=token)
        names = [each["name"] for each in client.get_account()[1]]
        return {(name, each["name"]) for name in names for each in client.get_container(name)[1]}

    return contents


class TestSingleTenant(StoreContract, LongAttempts):
    @pytest.fixture
    def store(self, by_reference, tmp_path):
        return bridged(tmp_path, "swift", by_reference)

    @pytest.fixture
    def contents(self, contents):
        return contents

    @pytest.fixture
    def secrets(self):
        return [PASSWORD]


class TestMultiTenant(TestSingleTenant):
    @pytest.fixture
    def store(self, swift, tmp_path):
        own = {"swift_store_multi_tenant": True, "swift_store_use_trusts": False}
        return bridged(tmp_path, "swift", COMMON | own | {"swift_store_endpoint": swift.account_url(swift.project_id)})

    @pytest.fixture
    def caller(self, swift, token):
        return Caller(project_id=swift.project_id, token=token, service_catalog="[]")


def test_multi_tenant_data_goes_where_the_callers_catalog_says_with_the_callers_token(swift, token, tmp_path):
    store = bridged(tmp_path, "swift", {"swift_store_multi_tenant": True, **COMMON}, single)
    url = swift.account_url(swift.project_id)
    catalog = json.dumps([{"type": "object-store", "endpoints": [{"publicURL": url}]}])
    owner = Caller(project_id=swift.project_id, token=token, service_catalog=catalog)
    writer = store.create(attempt(size=4, caller=owner))
    writer.write(b"data")
    location = writer.commit()

    assert location.url.startswith(f"swift+{url}/glance_")
    assert drained(store.open(location.url, Read(caller=owner))) == b"data"
    with pytest.raises(StoreUnavailable, match="HTTP status 403"):
        store.open(location.url, Read(caller=Caller(token=swift.keystone.token("glance", "service"))))
    assert not store.owns("swift+https://elsewhere.example.org/v1/AUTH_p1/glance_x/x")


def test_a_location_at_another_address_is_not_the_stores(by_key, tmp_path):
    assert not bridged(tmp_path, "swift", by_key).owns("swift+http://p%3Au:key@elsewhere.example.org/v3/glance/x")


def test_a_missing_container_is_not_missing_data(by_reference, tmp_path):
    store = bridged(tmp_path, "swift", by_reference | {"swift_store_container": "absent"})

    for action in (store.open, store.stat, store.delete):
        with pytest.raises(StoreUnavailable, match="no container absent"):
            action("swift+config://ref1/absent/image", Read(caller=CALLER))


def test_a_delete_stays_inside_the_container(swift, token, by_reference, tmp_path, contents):
    client = swiftclient.Connection(preauthurl=swift.account_url(swift.project_id), preauthtoken=token)
    for container in ("glance", "glance_backups"):
        client.put_container(container)
    client.put_object("glance_backups", "disk", b"theirs")
    before, store = contents(), bridged(tmp_path, "swift", by_reference)
    client.put_object("glance", "manifest", b"", headers={"X-Object-Manifest": "glance_backups/disk"})

    for path in ("glance_backups/disk", "glance/manifest"):
        store.delete(f"swift+config://ref1/{path}", attempt())

    assert contents() == before


def test_segments_can_be_buffered_on_disk(by_reference, tmp_path):
    options = by_reference | {"swift_buffer_on_upload": True, "swift_upload_buffer_dir": tmp_path}
    store = bridged(tmp_path, "swift", options, single)
    writer = store.create(attempt())
    writer.write(data := noise(5 * MIB))

    assert drained(store.open(writer.commit().url, Read(caller=CALLER))) == data


def test_another_worker_removes_the_segments_of_a_dead_one(by_reference, tmp_path, contents):
    dead, alive = (bridged(tmp_path, "swift", by_reference) for _ in range(2))
    before, writer = contents(), dead.create(request := attempt())
    writer.write(noise(12 * MIB))

    assert contents() != before
    assert not alive.abandon(request)
    assert contents() == before
    writer.abort()
    assert contents() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "swift_store_auth_address is required"), ({"swift_store_config_file": "absent.conf"}, "no file absent.conf")],
)
def test_a_store_with_no_account_stops_start_up(tmp_path, options, cause):
    with pytest.raises(ConfigError, match=cause):
        bridged(tmp_path, "swift", options)


@pytest.mark.parametrize(("style", "account"), [(named, "by_reference"), (single, "by_key")])
def test_glance_and_this_service_serve_and_delete_what_the_other_wrote(request, tmp_path, contents, style, account):
    config = style("swift", request.getfixturevalue(account), show_multiple_locations=True)
    database, before = f"sqlite:///{tmp_path}/glance.sqlite", contents()
    with (
        Reference(tmp_path / "theirs", config, database=database) as reference,
        Server(tmp_path / "ours", config, database=database) as server,
    ):
        theirs, ours, locations = reference.client, server.client, set()
        for writer, reader in ((theirs, ours), (ours, theirs)):
            for data, chunked in ((noise(MIB), False), (noise(5 * MIB), True)):
                image = writer.uploaded(iter([data]) if chunked else data)
                locations.add(repr(ours.show(image)["locations"]).replace(image, "ID"))

                assert reader.holds(image, data)
                assert ours.download(image, {"Range": "bytes=1000-"}).body == data[1000:]
                assert reader.call("DELETE", f"/v2/images/{image}").status == 204
        details = [each.get("/v2/info/stores/detail", ADMIN) for each in (theirs, ours)]

    assert (len(locations), contents()) == (1, before)
    assert style is single or details[0].json == details[1].json


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"swift_store_key": "wrong-s3cret"}, "cannot be used"),
        ({"swift_store_container": "absent", "swift_store_create_container_on_put": False}, "container is missing"),
    ],
)
def test_readiness_needs_the_key_and_the_container(by_key, tmp_path, options, cause):
    with pytest.raises(StoreUnavailable, match=cause) as failure:
        bridged(tmp_path, "swift", by_key | options).check_readiness(attempt())

    assert "s3cret" not in str(failure.value)
    bridged(tmp_path, "swift", by_key | {"swift_store_container": "to-be-made"}).check_readiness(attempt())
