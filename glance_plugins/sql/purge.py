"""`glance-manage db purge` and `db purge_images_table`: dropping rows that were deleted long ago."""

import argparse
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Table, and_, delete, exists, inspect, or_, select

from glance_core import PluginContext
from glance_core.ports import Command
from glance_core.ports.commands import PositionalFlag
from glance_plugins.sql import baseline
from glance_plugins.sql.baseline import images, task_info, tasks
from glance_plugins.sql.catalog.integrity import digests
from glance_plugins.sql.catalog.pending_deletes import HAS_PENDING_DATA, PENDING
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import live

BATCH = 500  # rows a transaction, so that the API never waits long for a lock
_CHILDREN = (baseline.image_locations, baseline.image_members, baseline.image_properties, baseline.image_tags)


def purge(context: PluginContext, arguments: argparse.Namespace) -> None:
    database, cutoff = _prepare(context, arguments)
    for table in _CHILDREN:
        # A restore brings these back, in the transaction that changes the status. So no statement sees one without
        # the other.
        is_restorable = exists().where(images.c.id == table.c.image_id, images.c.status == PENDING)
        _drop(database, table, and_(_deleted_before(table, cutoff), ~is_restorable), arguments.max_rows)
    old_tasks = or_(_deleted_before(tasks, cutoff), tasks.c.expires_at < cutoff)
    _drop(database, tasks, old_tasks, arguments.max_rows, [task_info.c.task_id])


def purge_images_table(context: PluginContext, arguments: argparse.Namespace) -> None:
    database, cutoff = _prepare(context, arguments)
    references = [table.c.image_id for table in _CHILDREN]
    _drop(database, images, and_(_deleted_before(images, cutoff), ~HAS_PENDING_DATA), arguments.max_rows, references)
    if database.read(
        lambda connection: inspect(connection).has_table(digests.name)
    ):  # Glance's own schema can be purged too
        unused = delete(digests).where(~exists().where(images.c.id == digests.c.image_id))
        database.write(lambda connection: connection.execute(unused))


def _prepare(context: PluginContext, arguments: argparse.Namespace) -> tuple[Database, datetime]:
    database = context.shared(Database)
    database.wait_until_reachable()
    return database, database.now() - timedelta(days=arguments.age_in_days)


def _deleted_before(table: Table, cutoff: datetime) -> ColumnElement[bool]:
    # Glance leaves deleted_at set on a row that it brings back, so the flag has to be checked too.
    old = and_(~live(table), table.c.deleted_at <= cutoff)
    # These rows are all that leads the scrubber to data that it has yet to remove.
    return and_(old, table.c.status != PENDING) if "status" in table.c else old


def _drop(
    database: Database,
    table: Table,
    condition: ColumnElement[bool],
    max_rows: int,
    references: Sequence[Column[Any]] = (),
) -> None:
    def drop_batch(connection: Connection, size: int, after: object) -> Sequence[object]:
        candidates = select(table.c.id).where(condition).order_by(table.c.id).limit(size)
        ids = connection.scalars(candidates if after is None else candidates.where(table.c.id > after)).all()
        for column in references:
            connection.execute(delete(column.table).where(column.in_(ids)))
        # The condition again: a property or member may have come back since the SELECT.
        connection.execute(delete(table).where(table.c.id.in_(ids), condition))
        return ids

    dropped, after = 0, None
    while size := BATCH if max_rows < 0 else min(BATCH, max_rows - dropped):
        ids = database.write(partial(drop_batch, size=size, after=after))
        dropped += len(ids)
        if len(ids) < size:
            break
        after = ids[-1]
    print(f"Deleted {dropped} row(s) from table {table.name}")


def _whole_number(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return whole_number


def _add_arguments(default_age: int, parser: argparse.ArgumentParser) -> None:
    for name, default, kind, text in (
        ("age_in_days", default_age, _whole_number(0, 36_500), "drop only what was deleted this long ago"),
        ("max_rows", 100, _whole_number(-1, 2**31 - 1), "most rows to drop from each table; -1 for all"),
    ):
        parser.add_argument(f"--{name}", type=kind, default=default, help=f"{text} (default: {default})")
        parser.add_argument(name, type=kind, nargs="?", action=PositionalFlag)


COMMANDS = [
    Command(
        words="db purge",
        help="drop deleted properties, tags, locations and members, and expired tasks",
        run=purge,
        add_arguments=partial(_add_arguments, 30),
    ),
    Command(
        words="db purge_images_table",
        help="drop deleted images, after which anyone can reuse their ids",
        run=purge_images_table,
        add_arguments=partial(_add_arguments, 180),
    ),
]
