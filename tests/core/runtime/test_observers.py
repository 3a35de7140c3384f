"""The hooks that observe store calls and recoveries, and turning an installed plugin off."""

import logging
from types import SimpleNamespace

import pytest
from oslo_db.options import database_opts

from glance_core import ports
from glance_core.errors import ConfigError, DataNotFound, Forbidden, StoreUnavailable
from glance_core.model.lease import Work
from glance_core.model.state_machine import begin_upload
from glance_core.ports import hookimpl
from glance_core.runtime.hooks import Hooks
from glance_core.runtime.store_calls import observed
from glance_plugins.stores.file import FileStore
from glance_plugins.stores.http import HttpStore
from tests.support.databases import run_sql


class Observer:
    def __init__(self):
        self.calls, self.recoveries = [], []

    @hookimpl
    def on_store_call(self, store, operation, seconds, size, error):
        assert seconds >= 0
        self.calls.append((store, operation, size, type(error) if error else None))

    @hookimpl
    def on_recovery(self, work, image_id, error):
        self.recoveries.append((work, image_id, type(error) if error else None))


class Broken:
    @hookimpl(tryfirst=True)
    def on_store_call(self):
        raise RuntimeError

    @hookimpl(tryfirst=True)
    def on_recovery(self):
        raise RuntimeError


@pytest.fixture
def observer():
    return Observer()


@pytest.fixture
def service(make_glance_service, observer):
    return make_glance_service(hooks={"mine": lambda context: observer, "broken": lambda context: Broken()})


def test_each_call_to_a_store_is_reported_whatever_another_listener_does(service, observer, stored):
    images = service.as_admin().images

    image_id = stored(images, b"data")
    assert images.download(image_id).read() == b"data"
    images.delete(image_id)

    assert observer.calls == [
        ("local", operation, size, None)
        for operation, size in [
            *[("create", 0), ("write", 4), ("commit", 0), ("abort", 0)],
            *[("open", 0), ("read", 4), ("delete", 0)],
        ]
    ]


def test_a_stores_error_is_reported_and_still_raised(service, observer, stored, monkeypatch):
    def gone(*arguments):
        raise DataNotFound("It is gone.")

    image_id = stored(images := service.as_admin().images, b"data")
    monkeypatch.setattr(FileStore, "open", gone)

    with pytest.raises(StoreUnavailable, match="is missing"):
        images.download(image_id)
    assert observer.calls[-1] == ("local", "open", 0, DataNotFound)


@pytest.mark.parametrize("factory", [FileStore, HttpStore])
def test_an_observed_store_has_exactly_the_features_of_its_driver(make_glance_plugin, tmp_path, factory):
    driver = make_glance_plugin(factory, filesystem_store_datadir=tmp_path)
    features = [each for name in ports.__all__ if getattr(each := getattr(ports, name), "_is_runtime_protocol", False)]
    store = observed(driver, "main", Hooks())

    assert [isinstance(store, each) for each in features] == [isinstance(driver, each) for each in features]
    # From Python 3.12 on, isinstance sees only real attributes.
    members = {name for each in (ports.Store, *features) for name in vars(each) if name[0] != "_"}
    assert set(vars(store)) >= {name for name in members if hasattr(driver, name)}


@pytest.mark.parametrize(("stores", "error"), [(["local"], None), (["elsewhere"], "StoreUnavailable")])
def test_a_recovery_is_reported(service, observer, queued, stores, error, caplog):
    image_id = queued(service.as_admin().images)
    service._assembly.repository.images.update(image_id, begin_upload)
    with service._assembly.leases.take(Work.UPLOAD, image_id, stores=stores):
        run_sql(
            service.context.options(database_opts, "database").connection,
            "UPDATE glance_core_leases SET expires_at = 0",
        )

    assert service.recover() == (0 if error else 1)

    assert [(work, image, kind and kind.__name__) for work, image, kind in observer.recoveries] == [
        ("upload", image_id, error)
    ]
    assert (f"Recovered the upload of image {image_id}" in caplog.text) is (error is None)


@pytest.mark.parametrize(("seconds", "is_logged"), [(0, True), (30, False)])
def test_a_slow_store_call_is_logged(make_glance_service, stored, caplog, seconds, is_logged):
    caplog.set_level(logging.WARNING)

    stored(make_glance_service({"DEFAULT": {"slow_store_call_seconds": seconds}}).as_admin().images, b"data")

    assert (
        any(line.startswith("Store local took") and line.endswith("s to commit") for line in caplog.messages)
        is is_logged
    )


def refuse():
    raise Forbidden("No.")


def test_a_hook_that_is_turned_off_is_not_called(make_glance_service):
    hooks = {name: lambda context: SimpleNamespace(check_create=hookimpl(refuse)) for name in ("one", "two")}

    assert make_glance_service({"plugins": {"disabled_hooks": "one, two"}}, hooks=hooks).as_admin().images.create()
    with pytest.raises(Forbidden):
        make_glance_service({"plugins": {"disabled_hooks": "one"}}, hooks=hooks).as_admin().images.create()


def test_a_broken_plugin_can_be_turned_off(install, make_glance):
    install("import absent_module", "[glance_core.hooks]\nsample = sample_plugin:factory")

    assert make_glance({"plugins": {"disabled_hooks": "sample"}}).as_admin().images.create()
    with pytest.raises(ConfigError, match="cannot be imported"):
        make_glance()


def test_turning_off_a_name_that_is_not_installed_stops_start_up(make_glance):
    with pytest.raises(ConfigError, match=r"\[plugins\] disabled_hooks: no plugin 'cahce'.*did you mean 'cache'"):
        make_glance({"plugins": {"disabled_hooks": "cahce"}})
