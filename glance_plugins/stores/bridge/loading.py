"""Finding a glance_store driver and its adapter. Its top-level API, which keeps global state, is not used."""

from importlib import import_module, metadata
from typing import Any

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.stores.bridge.adapters.base import Adapter
from glance_plugins.stores.bridge.adapters.cinder import Cinder
from glance_plugins.stores.bridge.adapters.filesystem import Filesystem
from glance_plugins.stores.bridge.adapters.rbd import Rbd
from glance_plugins.stores.bridge.adapters.s3 import S3
from glance_plugins.stores.bridge.adapters.swift import Swift

_CEPH = "the distribution's python3-rbd and python3-rados, built for this Python and visible in its environment"
# By the module of the driver, or of one that it derives from: adapter, modules it needs, and what provides them.
_KNOWN: dict[str, tuple[type[Adapter], list[str], str]] = {
    "cinder": (Cinder, ["cinderclient", "os_brick", "oslo_privsep"], "glance_store[cinder]"),
    "filesystem": (Filesystem, [], ""),
    "rbd": (Rbd, ["rados", "rbd"], _CEPH),
    "s3": (S3, ["boto3"], "glance_store[s3]"),
    "swift": (Swift, ["swiftclient"], "glance_store[swift]"),
    "vmware_datastore": (Adapter, ["oslo_vmware"], "glance_store[vmware]"),
}


def load_adapter(context: PluginContext, name: str) -> Adapter:
    where = f"[{context.section}]: the glance_store driver {name}"
    try:
        make_driver = metadata.entry_points(group="glance_store.drivers")[name].load()
    except Exception as error:
        raise ConfigError(f"{where} cannot be imported: {error!r}") from error
    adapter_class, libraries, provider = _known(make_driver)
    for library in libraries:
        try:
            import_module(library)
        except ImportError as error:
            raise ConfigError(f"{where} needs the module {library} ({error}); install {provider}") from error

    adapter = adapter_class(context, name, make_driver)
    try:
        adapter.start()
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{where} cannot start: {adapter.failures.text(error)}") from None
    return adapter


def _known(make_driver: Any) -> tuple[type[Adapter], list[str], str]:
    for each in getattr(make_driver, "__mro__", [make_driver]):  # Swift's is a function
        module = each.__module__.removeprefix("glance_store._drivers.")
        if module != each.__module__ and (known := _KNOWN.get(module.partition(".")[0])):
            return known
    return Adapter, [], ""
