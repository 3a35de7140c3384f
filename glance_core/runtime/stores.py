"""The configured stores, in either config style, and which of them holds a location."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from oslo_config import cfg

from glance_core.errors import Invalid, StoreUnavailable
from glance_core.model.image import Location
from glance_core.model.values import quoted
from glance_core.ports import Store, WritableStore
from glance_core.runtime.context import PluginContext

GROUP = "glance_core.stores"
SECTION = "glance_store"
SHARED_SECTION = "backend_defaults"
_TYPE_ALIASES = {"filesystem": "file", "https": "http", "s3+http": "s3", "s3+https": "s3"}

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


@dataclass(frozen=True)
class Backend:
    info: StoreInfo
    driver: Store


class Stores:
    def __init__(self, context: PluginContext) -> None:
        enabled = context.options(OPTS).enabled_backends
        selection = context.options(SELECTION_OPTS, SECTION)
        self.are_named = bool(enabled)
        if self.are_named:
            backends = _named_backends(context, enabled, selection.default_backend)
        else:
            backends = _typed_backends(context, selection.stores, selection.default_store)
        self.backends = {backend.info.id: backend for backend in backends}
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


def _store_type(name: str) -> str:
    return _TYPE_ALIASES.get(name, name)


def _named_backends(context: PluginContext, enabled: Mapping[str, str], default: str | None) -> Iterator[Backend]:
    if default not in enabled:
        raise context.bad_option("default_backend", f"must be one of {', '.join(enabled)}", SECTION)
    for name, kind in enabled.items():
        if name.startswith("os_glance_"):
            raise context.bad_option("enabled_backends", f"{name}: ids that start with os_glance_ are reserved")
        store_context = context._in_section(name, fallback=SHARED_SECTION)
        options = store_context.options(BACKEND_OPTS)
        driver = store_context._load_chosen(GROUP, _store_type(kind), option="enabled_backends", section="DEFAULT")
        info = StoreInfo(
            id=name,
            type=_store_type(kind),
            description=options.store_description,
            weight=options.weight,
            is_default=name == default,
            read_only=not isinstance(driver, WritableStore),
        )
        yield Backend(info, driver)


def _typed_backends(context: PluginContext, kinds: Sequence[str], default: str) -> Iterator[Backend]:
    types = dict.fromkeys(map(_store_type, kinds))
    if _store_type(default) not in types:
        raise context.bad_option("default_store", f"must be one of {', '.join(types)}", SECTION)
    for kind in types:
        info = StoreInfo(id=kind, type=kind, is_default=kind == _store_type(default))
        yield Backend(info, context._in_section(SECTION)._load_chosen(GROUP, kind, option="stores", section=SECTION))
