"""Running data migrations in chunks, each a short transaction of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, func, select

from glance_core.errors import one_line
from glance_core.ports import RowProgress
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.upgrade.schemas import DataMigration

CHUNK = 500


def count_rows(database: Database, migration: DataMigration) -> int:
    statement = select(func.count()).select_from(migration.rows.subquery())
    return database.read(lambda connection: connection.scalar(statement)) or 0


def move_rows(database: Database, name: str, migration: DataMigration, limit: int | None) -> Iterator[RowProgress]:
    """Run a data migration on up to `limit` rows, yielding the progress after each chunk.

    It makes one pass in the order of the key, so that it ends in linear time however fast older servers write.
    """
    key = migration.rows.selected_columns[0]
    keys = migration.rows.with_only_columns(key).order_by(key)
    progress = RowProgress(name=name, found=0, moved=0)
    try:
        yield (progress := replace(progress, found=count_rows(database, migration)))
        chunk: Sequence[object] = []
        while progress.found and (room := CHUNK if limit is None else min(CHUNK, limit - progress.moved)):
            following = (keys.where(key > chunk[-1]) if chunk else keys).limit(room)
            if not (chunk := database.read(partial(_scalars, statement=following))):
                break
            moved = progress.moved + database.write(partial(_move_chunk, migration=migration, keys=chunk))
            yield (progress := replace(progress, found=max(progress.found, moved), moved=moved))
    except Exception as error:  # a plugin's code: the other migrations still run
        yield replace(progress, error=f"{type(error).__name__}: {one_line(error)}")


def _scalars(connection: Connection, statement: Any) -> Sequence[object]:
    return connection.scalars(statement).all()


def _move_chunk(connection: Connection, migration: DataMigration, keys: Sequence[object]) -> int:
    # By key, so that MySQL locks these rows and no others.
    chunk = migration.rows.where(migration.rows.selected_columns[0].in_(keys))
    if rows := connection.execute(chunk.with_for_update()).all():
        migration.move(connection, rows)
        if connection.execute(chunk.limit(1)).first():
            raise ValueError("it leaves rows in their old form")
    return len(rows)
