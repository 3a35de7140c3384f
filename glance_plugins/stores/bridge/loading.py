"""Finding a glance_store driver and its adapter. Its top-level API, which keeps global state, is not used."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module, metadata
from typing import Any, NamedTuple

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.stores.bridge.adapters.base import Adapter
from glance_plugins.stores.bridge.adapters.cinder import Cinder
from glance_plugins.stores.bridge.adapters.filesystem import Filesystem
from glance_plugins.stores.bridge.adapters.http import Http
from glance_plugins.stores.bridge.adapters.rbd import Rbd
from glance_plugins.stores.bridge.adapters.s3 import S3
from glance_plugins.stores.bridge.adapters.swift import Swift


class _Kind(NamedTuple):
    adapter: type[Adapter]
    libraries: Sequence[str] = ()
    provider: str = ""


_CEPH = "the distribution's python3-rbd and python3-rados, built for this Python and visible in its environment"
_CINDER = "glance_store[cinder] and oslo.service[threading]"
_UNKNOWN = _Kind(Adapter)
_KNOWN = {  # by the module of glance_store that the driver is in, or derives from
    "cinder": _Kind(Cinder, ["cinderclient", "os_brick", "oslo_privsep", "cotyledon"], _CINDER),
    "filesystem": _Kind(Filesystem),
    "http": _Kind(Http),
    "rbd": _Kind(Rbd, ["rados", "rbd"], _CEPH),
    "s3": _Kind(S3, ["boto3"], "glance_store[s3]"),
    "swift": _Kind(Swift, ["swiftclient"], "glance_store[swift]"),
    "vmware_datastore": _Kind(Adapter, ["oslo_vmware"], "glance_store[vmware]"),
}


def load_adapter(context: PluginContext, name: str) -> Adapter:
    where = f"[{context.section}]: the glance_store driver {name}"
    _prefer_threads()
    _require_libraries(where, _KNOWN.get(name, _UNKNOWN))  # first, because some drivers import them
    try:
        make_driver = metadata.entry_points(group="glance_store.drivers")[name].load()
    except Exception as error:
        raise ConfigError(f"{where} cannot be imported: {error!r}") from error
    _require_libraries(where, kind := _kind_of(make_driver))

    adapter = kind.adapter(context, name, make_driver)
    try:
        adapter.start()
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{where} cannot start: {adapter.failures.text(error)}") from None
    return adapter


def _prefer_threads() -> None:
    """os-brick loads oslo.service, which takes eventlet unless it is told otherwise."""
    with suppress(ImportError):
        backend = import_module("oslo_service.backend")
        backend.register_backend_default_hook(lambda: backend.BackendType.THREADING)


def _require_libraries(where: str, kind: _Kind) -> None:
    for library in kind.libraries:
        try:
            import_module(library)
        except ImportError as error:
            raise ConfigError(f"{where} needs the module {library} ({error}); install {kind.provider}") from error


def _kind_of(make_driver: Any) -> _Kind:
    for each in getattr(make_driver, "__mro__", [make_driver]):  # Swift's is a function
        module = each.__module__.removeprefix("glance_store._drivers.")
        if module != each.__module__ and (kind := _KNOWN.get(module.partition(".")[0])):
            return kind
    return _UNKNOWN
