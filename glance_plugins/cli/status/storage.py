"""The checks that this release can open the database and the stores."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from oslo_db.options import database_opts
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from glance_core import PluginContext
from glance_core.ports.checks import Remark
from glance_core.runtime.assembly import upgrade_runner
from glance_core.runtime.context import config_of, with_config
from glance_core.runtime.store_config import StoreConfig

# glance_store lists these drivers whether or not their clients are installed.
_CLIENTS = {
    "cinder": ("cinderclient", "os_brick", "oslo_privsep", "cotyledon"),
    "rbd": ("rados", "rbd"),
    "swift": ("swiftclient",),
    "vmware": ("oslo_vmware",),
}


class NoDatabase(Exception):
    """The SQLite file is missing or cannot be read."""

    def __init__(self, remark: Remark) -> None:
        self.remark = remark


def check_schema(context: PluginContext) -> Iterator[Remark]:
    try:
        with with_untouched_database(context) as reading:
            state = upgrade_runner(reading).state()
    except NoDatabase as absence:
        yield absence.remark
        return
    if state.version is None:
        yield Remark.warning("The database is empty. If it is the right one, run: glance-manage db sync")
    elif state.pending:
        yield Remark.note(f"The database is at {state.version}. Next, run: glance-manage db {state.pending[0]}")
    else:
        yield Remark.note(f"The database is up to date, at {state.version}.")


@contextmanager
def with_untouched_database(context: PluginContext) -> Iterator[PluginContext]:
    """Yield a context through which reading the database changes nothing."""
    # Try to connect only once: many configs say to retry for ever.
    fixed: dict[tuple[str, str], object] = {("database", "max_retries"): 1}
    with TemporaryDirectory() as scratch:
        # Opening a SQLite file as the service does would create it, or change its journal mode.
        if file := _sqlite_file(context):
            try:
                file.open("rb").close()
                _copy(file, f"{scratch}/copy")
            except FileNotFoundError:
                advice = "If it belongs there, run: glance-manage db sync"
                raise NoDatabase(Remark.warning(f"There is no database at {file}. {advice}")) from None
            except (OSError, sqlite3.Error) as error:
                cause = getattr(error, "strerror", error)
                raise NoDatabase(Remark.failure(f"The database {file} cannot be read: {cause}")) from None
            fixed["database", "connection"] = f"sqlite:///{scratch}/copy"
        yield with_config(context, config_of(context).with_fixed(fixed))


def _sqlite_file(context: PluginContext) -> Path | None:
    with suppress(ArgumentError, ValueError):  # the runner says what is wrong with a URL
        url = make_url(context.options(database_opts, "database").connection or "")
        if url.get_backend_name() == "sqlite" and not url.host and url.database and url.database != ":memory:":
            return Path(url.database).absolute()
    return None


def _copy(file: Path, to: str) -> None:
    # Not mode=ro, which leaves -wal and -shm files behind.
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as source, closing(sqlite3.connect(to)) as copy:
        source.execute("BEGIN")
        source.execute("PRAGMA schema_version")  # this gives up on a locked file; the backup would wait for ever
        source.backup(copy)


def check_drivers(context: PluginContext) -> Iterator[Remark]:
    for store in StoreConfig.read(context).stores:
        if store.served_by is None:
            yield Remark.failure(
                f"Store {store.id} has the type {store.type}, for which no driver is installed. "
                "The extra [bridge] of glance-core brings those of glance_store."
            )
        elif store.served_by == "bridge":
            served = f"Store {store.id} will be served by the {store.type} driver of glance_store"
            if missing := [name for name in _CLIENTS.get(store.type, ()) if not find_spec(name)]:
                yield Remark.failure(f"{served}, but this environment lacks the modules {', '.join(missing)}.")
            else:
                yield Remark.note(f"{served}.")
