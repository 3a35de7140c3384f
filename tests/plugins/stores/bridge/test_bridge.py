"""Choosing the bridge, and a service on a driver that the bridge knows nothing about."""

import json
import sys
import traceback
import tracemalloc
from importlib import import_module
from importlib.util import find_spec

import pytest

from glance_core import Caller, PluginContext
from glance_core.errors import ConfigError, DataInUse, DataNotFound, Invalid, StoreFull, StoreUnavailable
from glance_core.ports import Read
from glance_core.runtime.store_config import StoreConfig
from glance_plugins.stores.bridge import BridgeStore
from tests.support.bridge import CALLER, MIB, attempt, bridged, drained, named, noise, single
from tests.support.client import ADMIN, identity, until
from tests.support.config import write_config
from tests.support.programs import absent

DATA = noise(2 * MIB + 3)
PASSWORD = "hunter2"


@pytest.fixture(scope="module", autouse=True)
def vault(tmp_path_factory):
    """The module of a third party's driver, installed as the type `vault`."""
    if not find_spec("glance_store"):
        absent("glance_store")
    info = tmp_path_factory.mktemp("site") / "vault-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: vault\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[glance_store.drivers]\nvault = tests.support.vault:Store\nlost = lost:Store\n"
    )
    manager = import_module("stevedore").ExtensionManager
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(info.parent)
        patch.setattr(manager, "ENTRY_POINT_CACHE", {})
        yield import_module("tests.support.vault")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "vault").mkdir()
    return tmp_path / "vault"


@pytest.fixture
def options(folder):
    return {"vault_folder": folder, "vault_password": PASSWORD}


@pytest.fixture
def store(tmp_path, options):
    return bridged(tmp_path, "vault", options)


def put(store, data):
    writer = store.create(attempt())
    writer.write(data)
    return writer.commit().url


def test_the_config_tells_what_serves_each_store_without_opening_it(tmp_path):
    backends = {"enabled_backends": "a:filesystem,b:rbd,c:tape,d:lost"}
    config = {"DEFAULT": backends, "glance_store": {"default_backend": "b"}}
    stores = StoreConfig.read(PluginContext.from_config(write_config(tmp_path, config))).stores

    assert [(each.id, each.type, each.is_default, each.served_by) for each in stores] == [
        ("a", "file", False, "native"),
        ("b", "rbd", True, "bridge"),
        ("c", "tape", False, None),
        ("d", "lost", False, "bridge"),
    ]


@pytest.mark.parametrize(
    ("name", "default", "kind"),
    [
        ("glance.store.rbd.Store", "rbd", "rbd"),
        ("swift", "swift+config", "swift"),
        ("glance.store.vmware_datastore.Store", "vsphere", "vmware"),
    ],
)
def test_the_single_store_style_has_several_names_for_a_type(tmp_path, name, default, kind):
    config = {"glance_store": {"stores": f"glance.store.http.Store,{name}", "default_store": default}}
    stores = StoreConfig.read(PluginContext.from_config(write_config(tmp_path, config, stores=()))).stores

    assert [(each.type, each.is_default, each.served_by) for each in stores] == [
        ("http", False, "native"),
        (kind, True, "bridge"),
    ]


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("rdb", {}, r"enabled_backends: no plugin 'rdb' .*did you mean 'rbd'"),
        ("glance_store", {}, "no plugin 'glance_store'"),
        ("rbd", {}, r"\[main\]: the glance_store driver rbd needs the module rados .*python3-rbd"),
        ("cinder", {}, r"needs the module cinderclient .*glance_store\[cinder\]"),
        ("vmware", {}, r"needs the module oslo_vmware .*glance_store\[vmware\]"),
        ("lost", {}, "driver lost cannot be imported: ModuleNotFoundError"),
        ("vault", {"vault_chunk_size": "big"}, r"glance-api.conf: \[main\] vault_chunk_size: "),
    ],
)
def test_a_store_that_cannot_work_stops_start_up(make_glance, monkeypatch, kind, options, cause):
    for library in ("rados", "cinderclient", "oslo_vmware"):
        monkeypatch.setitem(sys.modules, library, None)

    with pytest.raises(ConfigError, match=cause):
        make_glance(named(kind, options))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"key = {PASSWORD}", "line 1 is malformed"),
        (f"[ref1]\n{PASSWORD}", "line 2 is malformed"),
        (f"[ref1]\nkey = a\nkey = {PASSWORD}", "line 3 is malformed, or repeats"),
        (f"[ref1]\nkey = a%{PASSWORD}", r"\[ref1\] key: write each % as %%"),
        (f"[ref1]\napplication_credential_secret = %({PASSWORD})s", "secret: write each % as %%"),
        (f"[ref1]\nkey = '{PASSWORD}", r"\[ref1\] key: its quote is not closed"),
        (f"[ref1]\nkey = \xff{PASSWORD}", "cannot be read: it is not UTF-8"),
        (f"[ref2]\nkey = '100%%{PASSWORD}'", r"default_swift_reference: .* has no section \[ref1\]"),
    ],
)
def test_a_fault_in_swifts_accounts_is_named_without_the_key(tmp_path, caplog, text, cause):
    if not find_spec("swiftclient"):
        absent("swiftclient")
    (tmp_path / "accounts").write_text(text, encoding="latin-1")

    with pytest.raises(ConfigError, match=cause) as refusal:
        bridged(tmp_path, "swift", {"swift_store_config_file": tmp_path / "accounts"})

    assert PASSWORD not in "".join(traceback.format_exception(refusal.value)) + caplog.text


@pytest.mark.parametrize(("style", "option"), [(named, "enabled_backends"), (single, "stores")])
def test_without_glance_store_the_error_names_the_extra(make_glance, monkeypatch, style, option):
    monkeypatch.setattr(BridgeStore, "installed_types", set)

    with pytest.raises(ConfigError, match=rf"{option}: a store of type rbd needs .*glance-core\[bridge\]"):
        make_glance(style("rbd", {}), stores=())


@pytest.mark.parametrize("style", [named, single])
def test_a_service_runs_on_a_third_partys_driver(make_api, options, folder, style):
    api = make_api(style("vault", options, show_multiple_locations=True), stores=())
    image = api.uploaded(DATA)

    assert api.holds(image, DATA)
    assert api.download(image, {"Range": f"bytes={MIB + 1}-{MIB + 9}"}).body == DATA[MIB + 1 : MIB + 10]
    metadata = {"shelf": "top", **({"store": "main"} if style is named else {})}
    assert api.show(image)["locations"] == [{"url": f"vault://vault/{image}", "metadata": metadata}]
    assert api.upload(api.create("qcow2"), DATA).status == 415
    assert api.call("DELETE", f"/v2/images/{image}").status == 204
    assert not list(folder.iterdir())


def test_options_fall_back_on_backend_defaults(make_api, options, folder):
    api = make_api(named("vault", {"store_description": "Cold"}) | {"backend_defaults": options})

    assert (folder / api.uploaded(DATA)).read_bytes() == DATA
    (shown,) = api.get("/v2/info/stores/detail", ADMIN).json["stores"]
    assert (shown["type"], shown["description"]) == ("vault", "Cold")


def test_a_location_that_a_service_brings_must_lie_in_the_store(make_glance, options, folder):
    session = make_glance(named("vault", options, do_secure_hash=False)).acting_as(Caller(roles={"service", "admin"}))
    image = session.images.create(disk_format="raw", container_format="bare")

    with pytest.raises(Invalid, match="no store takes"):
        session.locations.add(image.id, "vault://vault2/data")


def test_the_driver_gets_the_callers_token_and_catalog(make_api, options, vault):
    catalog = [{"type": "volumev3", "endpoints": [{"publicURL": "https://cinder.example.org"}]}]
    api = make_api(named("vault", options))
    api = api.acting_as(identity("p7") | {"X-Auth-Token": "token-7", "X-Service-Catalog": json.dumps(catalog)})
    vault.CONTEXTS.clear()

    api.download(image := api.uploaded(b"data"))
    api.call("DELETE", f"/v2/images/{image}")

    seen = {call: (it.auth_token, it.project_id, it.user_id, it.service_catalog) for call, it in vault.CONTEXTS}
    assert seen == dict.fromkeys(["add", "get", "delete"], ("token-7", "p7", "user-of-p7", catalog))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("NotFound", DataNotFound),
        ("InUseByStore", DataInUse),
        ("HasSnapshot", DataInUse),
        ("Forbidden", StoreUnavailable),
        ("BackendException", StoreUnavailable),
    ],
)
def test_a_drivers_error_becomes_ours_and_holds_no_secret(store, vault, monkeypatch, theirs, ours):
    def fail(*arguments, **options):
        raise getattr(vault.exceptions, theirs)(f"no way to vault://me:other%20key@host/x with {PASSWORD}")

    monkeypatch.setattr(vault.Store, "delete", fail)
    with pytest.raises(ours, match="The vault store cannot delete the data") as failure:
        store.delete("vault://vault/x", attempt())

    assert failure.value.__notes__ == [f"{theirs}: no way to vault://host/x with ***"]


@pytest.mark.parametrize("reads", [0, 3])
def test_a_driver_that_fails_while_writing_holds_nobody_up(store, vault, monkeypatch, reads):
    def add(driver, image_id, data, *arguments, **options):
        for _ in range(reads):
            data.read(MIB)
        raise vault.exceptions.StorageFull

    monkeypatch.setattr(vault.Store, "add", add)
    with pytest.raises(StoreFull):
        put(store, bytes(20 * MIB))


def test_a_driver_that_ends_the_data_quietly_is_found_out(store, vault, monkeypatch):
    monkeypatch.setattr(vault.Store, "get", lambda *arguments, **options: (iter([b"abc"]), 10))

    with pytest.raises(StoreUnavailable, match="7 bytes early"):
        drained(store.open("vault://vault/x", Read(caller=CALLER)))


def test_a_size_of_0_is_not_taken_on_trust(store, vault, monkeypatch):
    urls = [put(store, data) for data in (b"", b"data")]
    monkeypatch.setattr(vault.Store, "get_size", lambda *arguments, **options: 0)

    assert [store.stat(url, attempt()).size for url in urls] == [0, 4]
    with pytest.raises(DataNotFound):
        store.stat("vault://vault/absent", attempt())


def test_the_driver_does_not_get_the_last_byte_before_the_commit(store, vault, monkeypatch):
    def add(driver, image_id, data, *arguments, **options):
        for size in (2 * MIB, 3):
            taken.append(data.read(size))

    monkeypatch.setattr(vault.Store, "add", add)
    taken = []
    writer = store.create(attempt(size=len(DATA)))
    writer.write(DATA)
    until(lambda: taken)
    writer.abort()

    assert taken == [DATA[:-3]]


def test_recovery_deletes_nothing_where_attempts_cannot_be_told_apart(store, folder, caplog):
    request = attempt()
    (folder / request.image_id).write_bytes(b"whose?")

    assert not store.abandon(request)
    assert (folder / request.image_id).exists()
    assert f"may hold unfinished data of image {request.image_id}" in caplog.text


def test_memory_does_not_grow_with_the_data(store):
    writer, chunk = store.create(attempt()), memoryview(DATA)[:MIB]
    tracemalloc.start()
    try:
        for _ in range(48):
            writer.write(chunk)
        reader = store.open(writer.commit().url, Read(caller=CALLER))
        size = sum(map(len, iter(lambda: reader.read(MIB), b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    reader.close()

    assert size == 48 * MIB
    assert peak < 12 * MIB
