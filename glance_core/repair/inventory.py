"""What each store holds, by the catalog."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from glance_core.model.image import Location
from glance_core.model.store_reports import StoreUsage, added, usage_of
from glance_core.ports.repository import Copy
from glance_core.runtime.assembly import Parts

BATCH = 500


class Holdings:
    """Most copies are filed under their store's id. The others are read one by one, and placed by their URL."""

    def __init__(self, parts: Parts) -> None:
        self._inventory, self._stores, self._cipher = parts.repository.inventory, parts.stores, parts.cipher
        self._ids = list(self._stores.backends) if self._stores.are_named else []

    def copies(self, after: int = 0) -> Iterator[Copy]:
        return self._walk(self._inventory.copies, after)

    def possibly_in(self, store_id: str) -> Iterator[Copy]:
        """The store's copies, and those that no store can be told to hold."""
        # In this order, a copy that is filed meanwhile is found twice rather than never.
        yield from (each for each in self._unfiled() if self._stores.id_of(each.location) in (store_id, None))
        if store_id in self._ids:
            yield from self._walk(partial(self._inventory.filed_under, store_id))

    def usage(self) -> list[StoreUsage]:
        """The configured stores in order, and then any other that a location names."""
        totals = {store_id: StoreUsage(store=store_id) for store_id in self._stores.backends}
        for part in self._usage_parts():
            totals[part.store] = added(totals.get(part.store, StoreUsage(store=part.store, is_configured=False)), part)
        return list(totals.values())

    def opened(self, location: Location) -> Location:
        return replace(location, url=self._cipher.decrypt(location.url)) if self._cipher else location

    def _usage_parts(self) -> Iterator[StoreUsage]:
        yield from self._inventory.filed_usage(self._ids)
        for each in self._unfiled():
            store = self._stores.id_of(each.location) or each.location.store or ""
            yield usage_of(store, 1, each.size, is_pending=each.is_pending)

    def _unfiled(self) -> Iterator[Copy]:
        return self._walk(partial(self._inventory.not_filed_under, self._ids))

    def _walk(self, batch_of: Callable[..., Sequence[Copy]], after: int = 0) -> Iterator[Copy]:
        while batch := batch_of(after=after, limit=BATCH):
            yield from (each._replace(location=self.opened(each.location)) for each in batch)
            after = batch[-1].key
