"""The store port, over the adapter of one driver. It can be imported where glance_store is absent."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from weakref import WeakValueDictionary

from glance_core import Location, PluginContext, get_logger
from glance_core.errors import ConfigError, DataNotFound
from glance_core.ports import Access, Read, Stat, Write
from glance_plugins.stores.bridge.reader import BridgeReader
from glance_plugins.stores.bridge.writer import BridgeWriter

LOG = get_logger(__name__)
_STOCK_DRIVERS = ("cinder", "rbd", "swift", "vmware")  # those of glance_store that have no native plugin


class BridgeStore:
    """A store on one glance_store driver. The core gives it the driver's name, and a `context.conf` of its own."""

    def __init__(self, context: PluginContext, driver: str | None = None) -> None:
        if driver is None:
            raise ConfigError("glance_store is not a type of store; give the type of its driver, such as rbd")
        from glance_plugins.stores.bridge.loading import load_adapter

        self._adapter, self._section = load_adapter(context, driver), context.section
        self._writers: WeakValueDictionary[str, BridgeWriter] = WeakValueDictionary()

    @staticmethod
    def installed_types() -> set[str]:
        return metadata.entry_points(group="glance_store.drivers").names - {"no_conf"}  # a fake from its tests

    @staticmethod
    def how_to_install(kind: str, /) -> str | None:
        if kind not in _STOCK_DRIVERS:
            return None
        return f"a store of type {kind} needs its glance_store driver: pip install 'glance-core[bridge]'"

    def owns(self, url: str, /) -> bool:
        try:
            return url.partition("://")[0] in self._adapter.schemes and self._adapter.owns(url)
        except Exception:  # drivers raise all sorts on a URL that they cannot parse
            return False

    def open(self, url: str, request: Read, /) -> BridgeReader:
        with self._using(url, request, "read the data"):
            return BridgeReader(self._adapter, url, request)

    def stat(self, url: str, request: Access, /) -> Stat:
        with self._using(url, request, "read the data"):
            return Stat(size=self._adapter.size(url, request))

    def create(self, request: Write, /) -> BridgeWriter:
        writer = self._writers[request.attempt_id] = BridgeWriter(self._adapter, request)
        return writer

    def memory_per_write(self) -> int:
        return 24 << 20  # the pipe, and twice the chunk that drivers read by default

    def delete(self, url: str, request: Access, /) -> None:
        with self._using(url, request, "delete the data"):
            if (own := self._adapter.deletable(url, request)) is None:
                shown = url.rpartition("@")[2]  # less any credentials
                LOG.warning("The data at %r is outside store %s, so it is not deleted", shown, self._section)
            else:
                self._adapter.delete(own, request)

    def abandon(self, request: Write, /) -> Sequence[Location]:
        if writer := self._writers.get(request.attempt_id):
            writer.abort()  # this very worker lost its lease, and a backend may not let go of what is open
        with self._adapter.failures("remove unfinished data"):
            return self._adapter.abandon(request)

    def check_readiness(self, request: Access, /) -> None:
        with self._adapter.failures("be used", may_be_missing=False):
            self._adapter.check_readiness(request)

    def free_bytes(self, request: Access, /) -> int | None:
        with self._adapter.failures("measure its free space", may_be_missing=False):
            return self._adapter.free_bytes()

    def describe(self) -> Mapping[str, object]:
        return self._adapter.describe()

    @contextmanager
    def _using(self, url: str, request: Access, action: str) -> Iterator[None]:
        """Turn the driver's errors into the store's. Data is missing only if its container is there."""
        try:
            with self._adapter.failures(action):
                yield
        except DataNotFound:
            with self._adapter.failures(action, may_be_missing=False):
                self._adapter.require_container(url, request)
            raise
