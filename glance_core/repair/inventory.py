"""What each store holds, by the catalog.

Most copies are indexed under their store's id. The others are read one by one, and placed by their URL.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from glance_core.model.store_reports import ProjectUsage, StoreUsage, added, usage_of
from glance_core.ports.repository import Copy
from glance_core.work.call import Call

BATCH = 500


def copies_possibly_in(call: Call, store_id: str) -> Iterator[Copy]:
    """Yield the store's copies, and those that no store can be told to hold."""
    # In this order, a copy that is indexed meanwhile is found twice rather than never.
    yield from (each for each in _unindexed(call) if call.stores.id_of(each.location) in (store_id, None))
    if store_id in call.stores.public:
        yield from _in_batches(partial(call.repository.inventory.indexed_under, store_id))


def usage_by_store(call: Call) -> list[StoreUsage]:
    """Return the usage of the configured stores in order, and then of any other that a location names."""
    totals = {store_id: StoreUsage(store=store_id) for store_id in call.stores.backends}
    for part in _usage_parts(call):
        totals[part.store] = added(totals.get(part.store, StoreUsage(store=part.store, is_configured=False)), part)
    return list(totals.values())


def usage_by_project(call: Call) -> list[ProjectUsage]:
    """Return the usage of each project that has data, the largest first."""
    inventory = call.repository.inventory
    staged = inventory.staged_by_owner()
    held: dict[str | None, dict[str, StoreUsage]] = {owner: {} for owner in staged}
    for owner, part in chain(inventory.indexed_usage_by_owner(list(call.stores.public)), _unindexed_usage(call)):
        totals = held.setdefault(owner, {})
        nothing = StoreUsage(store=part.store, is_configured=part.store in call.stores.backends)
        totals[part.store] = added(totals.get(part.store, nothing), part)
    projects = (
        ProjectUsage(
            project=owner, stores=tuple(map(totals.__getitem__, sorted(totals))), staged_bytes=staged.get(owner, 0)
        )
        for owner, totals in held.items()
    )
    return sorted(projects, key=lambda each: (-_all_bytes(each), each.project or ""))


def _all_bytes(project: ProjectUsage) -> int:
    return project.staged_bytes + sum(each.bytes + each.pending_bytes for each in project.stores)


def _usage_parts(call: Call) -> Iterator[StoreUsage]:
    yield from call.repository.inventory.indexed_usage(list(call.stores.public))
    yield from (part for _, part in _unindexed_usage(call))


def _unindexed_usage(call: Call) -> Iterator[tuple[str | None, StoreUsage]]:
    for each in _unindexed(call):
        store = call.stores.id_of(each.location) or each.location.store or ""
        yield each.owner, usage_of(store, 1, each.size, is_pending=each.is_pending)


def _unindexed(call: Call) -> Iterator[Copy]:
    return _in_batches(partial(call.repository.inventory.not_indexed_under, list(call.stores.public)))


def _in_batches(batch_of: Callable[..., Sequence[Copy]]) -> Iterator[Copy]:
    after = 0
    while batch := batch_of(after=after, limit=BATCH):
        yield from batch
        after = batch[-1].key
