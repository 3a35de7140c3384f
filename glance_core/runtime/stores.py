"""The configured stores, in either config style, and which of them holds a location."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from oslo_config import cfg

from glance_core.errors import Invalid, StoreUnavailable
from glance_core.model.image import Location
from glance_core.model.values import quoted
from glance_core.ports import Store, WritableStore
from glance_core.runtime import config, discovery
from glance_core.runtime.context import PluginContext

GROUP = "glance_core.stores"
SECTION = "glance_store"
SHARED_SECTION = "backend_defaults"
BRIDGE, DRIVER_GROUP = "glance_store", "glance_store.drivers"
_TYPE_ALIASES = {"filesystem": "file", "https": "http", "vmware_datastore": "vmware", "vsphere": "vmware"}
_STOCK_DRIVERS = ("cinder", "rbd", "swift", "vmware")  # those of glance_store that have no native plugin

OPTS = [cfg.DictOpt("enabled_backends", help="The stores, as ID:TYPE pairs. Each has its options in section [ID].")]
SELECTION_OPTS = [
    cfg.StrOpt("default_backend", help="The store in enabled_backends that takes data unless another is named."),
    cfg.ListOpt("stores", default=["file", "http"], help="Store types to load if enabled_backends is not set."),
    cfg.StrOpt("default_store", default="file", help="The store type for new data if enabled_backends is not set."),
]
BACKEND_OPTS = [
    cfg.StrOpt("store_description", help="What users read about this store."),
    cfg.IntOpt("weight", default=0, help="Downloads try the store with the highest weight first."),
]


@dataclass(frozen=True, kw_only=True)
class StoreInfo:
    """A store of `enabled_backends`. `details` is filled only where the caller asked for it, and may."""

    id: str
    type: str
    description: str | None = None
    weight: int = 0
    is_default: bool = False
    read_only: bool = False
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ConfiguredStore:
    """A store as the config gives it. In the single-store style its id is its type."""

    id: str
    type: str
    is_default: bool
    served_by: Literal["native", "bridge"] | None


@dataclass(frozen=True)
class Backend:
    info: StoreInfo
    driver: Store


class Stores:
    def __init__(self, context: PluginContext) -> None:
        self.are_named = bool(context.options(OPTS).enabled_backends)
        self.backends = {store.id: _backend(context, store, self.are_named) for store in configured_stores(context)}
        self.default = next(name for name, backend in self.backends.items() if backend.info.is_default)

    def writable(self, store_id: str) -> WritableStore:
        driver = self.named(store_id).driver
        if not isinstance(driver, WritableStore):
            raise Invalid(f"Store {store_id} is read-only.")
        return driver

    def named(self, store_id: str) -> Backend:
        if store_id not in self.backends:
            raise Invalid(f"There is no store {quoted(store_id)}; there is: {', '.join(self.backends)}.")
        return self.backends[store_id]

    def label(self, location: Location, store_id: str) -> Location:
        if not self.are_named:
            return location
        return replace(location, metadata={**location.metadata, "store": store_id})

    def id_of(self, location: Location) -> str | None:
        backend = self._holder(location)
        return backend.info.id if backend else None

    def accepting(self, location: Location) -> Backend | None:
        """The store for a location that a user brings. Never a file store, or any file could be read."""
        if _store_type(location.url.partition(":")[0]) == "file":
            return None
        owners = [
            each for each in self.backends.values() if each.info.type != "file" and each.driver.owns(location.url)
        ]
        return next((each for each in owners if each.info.id == location.store), next(iter(owners), None))

    def holder(self, location: Location) -> Backend:
        if ":" not in location.url:  # its store would take it for data that is already gone
            raise StoreUnavailable("The data's location cannot be read: metadata_encryption_key is missing or wrong.")
        backend = self._holder(location)
        if backend is None:
            what = location.store or location.url.partition(":")[0][:20]
            raise StoreUnavailable(f"The data is in a store ({quoted(what)}) that this node does not have.")
        return backend

    def ranked(self, locations: Sequence[Location]) -> tuple[Location, ...]:
        """Sort by weight, and label the locations that were written before their store had its id."""
        if not self.are_named:
            return tuple(locations)
        weighted = []
        for location in locations:
            backend = self._labelled(location)
            if backend is None and (backend := self._owner(location)):
                location = self.label(location, backend.info.id)
            weighted.append((backend.info.weight if backend else 0, location))
        return tuple(location for _, location in sorted(weighted, key=lambda pair: -pair[0]))

    def _holder(self, location: Location) -> Backend | None:
        return self._labelled(location) or self._owner(location) or self._same_type(location)

    def _labelled(self, location: Location) -> Backend | None:
        return self.backends.get(location.store or "") if self.are_named else None

    def _owner(self, location: Location) -> Backend | None:
        return next((each for each in self.backends.values() if each.driver.owns(location.url)), None)

    def _same_type(self, location: Location) -> Backend | None:
        """For data that stayed behind when a store's folder or bucket was changed."""
        if self.are_named and location.store:
            return None  # another node's store
        kind = _store_type(location.url.partition(":")[0])
        return next((each for each in self.backends.values() if each.info.type == kind), None)


def configured_stores(context: PluginContext) -> list[ConfiguredStore]:
    """What the config asks for, and what is installed to serve it. Nothing is imported or opened."""
    enabled, selection = context.options(OPTS).enabled_backends, context.options(SELECTION_OPTS, SECTION)
    if enabled:
        types = {name: _store_type(kind) for name, kind in enabled.items()}
        option, default = "default_backend", selection.default_backend
    else:
        types = {kind: kind for kind in map(_store_type, selection.stores)}
        option, default = "default_store", _store_type(selection.default_store)
    if default not in types:
        raise context.bad_option(option, f"must be one of {', '.join(types)}", SECTION)
    for name in types:
        if name.startswith("os_glance_"):
            raise context.bad_option("enabled_backends", f"{name}: ids that start with os_glance_ are reserved")
    servers = _servers(context, types.values())
    return [
        ConfiguredStore(id=name, type=kind, is_default=name == default, served_by=servers.get(kind))
        for name, kind in types.items()
    ]


def open_bridged(context: PluginContext, kind: str) -> Store:
    """Drivers declare options that native stores declare too, and change defaults, so each gets its own config."""
    conf = cfg.ConfigOpts()
    config.parse(conf, [file.path for file in context._files])
    context = replace(context, conf=conf)
    context.options(OPTS, "DEFAULT")
    context.options(SELECTION_OPTS, SECTION)
    store: Store = context._own(discovery.factory(GROUP, BRIDGE)(context, kind))
    return store


def _store_type(name: str) -> str:
    """Of a name in the config, Glance's oldest included, or of a URL's scheme."""
    name = name.removeprefix("glance.store.").removesuffix(".Store")
    return name.partition("+")[0] if name.startswith(("s3+", "swift+")) else _TYPE_ALIASES.get(name, name)


def _servers(context: PluginContext, wanted: Iterable[str]) -> dict[str, Literal["native", "bridge"]]:
    servers: dict[str, Literal["native", "bridge"]] = dict.fromkeys(set(context._names(GROUP)) - {BRIDGE}, "native")
    if not servers.keys() >= set(wanted):
        for name in set(discovery.names(DRIVER_GROUP)) - {"no_conf"}:  # a fake from glance_store's tests
            servers.setdefault(_store_type(name), "bridge")
    return servers


def _backend(context: PluginContext, store: ConfiguredStore, is_named: bool) -> Backend:
    if store.served_by is None:
        cause = discovery.not_installed(GROUP, store.type, _servers(context, [store.type]))
        if store.type in _STOCK_DRIVERS:
            cause = f"a store of type {store.type} needs its glance_store driver: pip install 'glance-core[bridge]'"
        raise (
            context.bad_option("enabled_backends", cause) if is_named else context.bad_option("stores", cause, SECTION)
        )
    context = context._in_section(store.id, fallback=SHARED_SECTION) if is_named else context._in_section(SECTION)
    driver = open_bridged(context, store.type) if store.served_by == "bridge" else context.load(GROUP, store.type)
    info = StoreInfo(id=store.id, type=store.type, is_default=store.is_default)
    if is_named:
        options, read_only = context.options(BACKEND_OPTS), not isinstance(driver, WritableStore)
        info = replace(info, description=options.store_description, weight=options.weight, read_only=read_only)
    return Backend(info, driver)
