"""Can this release open the catalog and the data?"""

from collections.abc import Iterator

from glance_core import PluginContext
from glance_core.ports.checks import Remark
from glance_core.runtime.stores import configured_stores
from glance_core.runtime.upgrades import upgrade_runner


def schema(context: PluginContext) -> Iterator[Remark]:
    state = upgrade_runner(context).state()
    if state.version is None:
        yield Remark.warning("The database is empty. If it is the right one, run: glance-manage db sync")
    elif state.pending:
        yield Remark.note(f"The database is at {state.version}. Next, run: glance-manage db {state.pending[0]}")
    else:
        yield Remark.note(f"The database is up to date, at {state.version}.")


def drivers(context: PluginContext) -> Iterator[Remark]:
    for store in configured_stores(context):
        if store.served_by is None:
            yield Remark.failure(
                f"Store {store.id} has the type {store.type}, for which no driver is installed. "
                "The extra [bridge] of glance-core brings those of glance_store."
            )
        elif store.served_by == "bridge":
            yield Remark.note(
                f"Store {store.id} will be served by the {store.type} driver of glance_store, "
                "which needs its client library in this environment."
            )
