"""Which stores the config asks for. Both of Glance's config styles end here, as one list. No store is opened."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

from oslo_config import cfg

from glance_core.ports import Store
from glance_core.runtime.context import PluginContext, loader_of
from glance_core.runtime.discovery import not_installed

GROUP = "glance_core.stores"
SECTION = "glance_store"
SHARED_SECTION = "backend_defaults"
STAGING_SECTION = "os_glance_staging_store"

OPTS = [
    cfg.DictOpt("enabled_backends", help="The stores, as ID:TYPE pairs. Each has its options in section [ID]."),
    cfg.StrOpt(
        "node_staging_uri",
        default="file:///tmp/staging/",
        help=f"The staging folder if enabled_backends is not set. Otherwise [{STAGING_SECTION}] has it.",
    ),
]
SELECTION_OPTS = [
    cfg.StrOpt("default_backend", help="The store in enabled_backends that takes data unless another is named."),
    cfg.ListOpt("stores", default=["file", "http"], help="Store types to load if enabled_backends is not set."),
    cfg.StrOpt("default_store", default="file", help="The store type for new data if enabled_backends is not set."),
]
STAGING_OPTS = [
    cfg.StrOpt("filesystem_store_datadir", default=f"/var/lib/glance/{STAGING_SECTION}", help="The staging folder.")
]
BRIDGE_OPTS = [
    cfg.StrOpt(
        "store_bridge",
        default="glance_store",
        help="The glance_core.stores plugin that serves the types of store which have no plugin of their own.",
    )
]

# Glance's other spellings of a type, in configs and as URL schemes.
_TYPE_ALIASES = {"filesystem": "file", "https": "http", "vmware_datastore": "vmware", "vsphere": "vmware"}

ServedBy = Literal["native", "bridge"]


class Bridge(Protocol):
    """The factory of a store plugin that serves several types of store, through another library's drivers."""

    def __call__(self, context: PluginContext, type: str, /) -> Store: ...

    def installed_types(self) -> Iterable[str]: ...

    def how_to_install(self, type: str, /) -> str | None:
        """Say how to get a type that is not installed. Return None for one that the bridge does not know."""


@dataclass(frozen=True, kw_only=True)
class ConfiguredStore:
    """A store as the config gives it."""

    id: str
    type: str
    is_default: bool
    has_public_id: bool  # users can name it, and its locations carry its id
    section: str
    fallback_section: str | None
    listed_in: tuple[str, str]  # the section and the option that ask for it
    served_by: ServedBy | None


@dataclass(frozen=True)
class StoreConfig:
    stores: Sequence[ConfiguredStore]
    staging_folder: Path

    @classmethod
    def read(cls, context: PluginContext) -> Self:
        has_backends = context.options(OPTS).enabled_backends
        stores, folder = _enabled_backends(context) if has_backends else _legacy_single_store(context)
        return cls(stores, Path(os.path.abspath(folder)))


def store_type(name: str) -> str:
    """Return the type of store that a name in the config, or a URL's scheme, stands for."""
    name = name.removeprefix("glance.store.").removesuffix(".Store")
    return name.partition("+")[0] if name.startswith(("s3+", "swift+")) else _TYPE_ALIASES.get(name, name)


def find_bridge(context: PluginContext) -> Bridge:
    bridge: Bridge = loader_of(context).factory(GROUP, _bridge_name(context))
    return bridge


def why_not_served(context: PluginContext, type: str) -> str:
    return find_bridge(context).how_to_install(type) or not_installed(GROUP, type, _servers(context, [type]))


def _enabled_backends(context: PluginContext) -> tuple[list[ConfiguredStore], str]:
    """Read the present style: each store has an id, and a section of that name."""
    types = {name: store_type(kind) for name, kind in context.options(OPTS).enabled_backends.items()}
    default = context.options(SELECTION_OPTS, SECTION).default_backend
    if default not in types:
        raise context.bad_option("default_backend", f"must be one of {', '.join(types)}", SECTION)
    for name in types:
        if name.startswith("os_glance_"):
            raise context.bad_option("enabled_backends", f"{name}: ids that start with os_glance_ are reserved")
    servers = _servers(context, types.values())
    stores = [
        ConfiguredStore(
            id=name,
            type=kind,
            is_default=name == default,
            has_public_id=True,
            section=name,
            fallback_section=SHARED_SECTION,
            listed_in=("DEFAULT", "enabled_backends"),
            served_by=servers.get(kind),
        )
        for name, kind in types.items()
    ]
    return stores, context.options(STAGING_OPTS, STAGING_SECTION).filesystem_store_datadir


def _legacy_single_store(context: PluginContext) -> tuple[list[ConfiguredStore], str]:
    """Read the older style: one store of each type, all in one section. Its type stands in for a store's id."""
    selection = context.options(SELECTION_OPTS, SECTION)
    types, default = list(dict.fromkeys(map(store_type, selection.stores))), store_type(selection.default_store)
    if default not in types:
        raise context.bad_option("default_store", f"must be one of {', '.join(types)}", SECTION)
    staging_uri = context.options(OPTS).node_staging_uri or ""
    if not staging_uri.startswith("file:///"):
        raise context.bad_option("node_staging_uri", "must be file:// and an absolute path")
    servers = _servers(context, types)
    stores = [
        ConfiguredStore(
            id=kind,
            type=kind,
            is_default=kind == default,
            has_public_id=False,
            section=SECTION,
            fallback_section=None,
            listed_in=(SECTION, "stores"),
            served_by=servers.get(kind),
        )
        for kind in types
    ]
    return stores, staging_uri.removeprefix("file://")


def _servers(context: PluginContext, wanted: Iterable[str]) -> Mapping[str, ServedBy]:
    """Return what serves each installed type. The bridge is imported only if a wanted type has no plugin."""
    native = set(loader_of(context).names(GROUP)) - {_bridge_name(context)}
    bridged = () if native >= set(wanted) else map(store_type, find_bridge(context).installed_types())
    return {**dict.fromkeys(bridged, "bridge"), **dict.fromkeys(native, "native")}


def _bridge_name(context: PluginContext) -> str:
    name: str = context.options(BRIDGE_OPTS, "plugins").store_bridge
    return name
