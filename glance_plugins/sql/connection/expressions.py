"""Conditions and orderings that mean the same on every database."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    FromClause,
    Table,
    and_,
    false,
    literal_column,
    or_,
    true,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from glance_core.ports.repository import is_storable

Key = tuple[ColumnElement[Any], str]  # an expression that is never NULL, and "asc" or "desc"

_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6)",
    "postgresql": "EXTRACT(EPOCH FROM clock_timestamp())",
}


def equals(column: ColumnElement[Any], *texts: str) -> ColumnElement[bool]:
    """Match any of a user's strings. One that could never be stored would make the driver fail."""
    storable = [text for text in texts if is_storable(text)]
    if len(storable) == 1:
        return column == storable[0]
    return column.in_(storable) if storable else false()


def is_exactly(column: ColumnElement[Any], text: ColumnElement[Any]) -> ColumnElement[bool]:
    """Compare two texts exactly, so that MySQL too minds case, accents and trailing spaces."""
    return and_(column == text, Verbatim(column) == text)


class Verbatim(FunctionElement[str]):
    """A text that compares byte by byte."""

    inherit_cache = True


@compiles(Verbatim)
def _compile_verbatim(element: Verbatim, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"CAST({column} AS BINARY)" if compiler.dialect.name == "mysql" else column


def database_time(connection: Connection) -> ColumnElement[float]:
    return literal_column(_NOW[connection.dialect.name], Double)


def upsert(connection: Connection, table: Table, new: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """Apply `changes` to the row that has the key in `new`. If there is none, insert `new` and the other changes."""
    statement = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table).values({**changes, **new})
    if connection.dialect.name == "mysql":
        connection.execute(statement.on_duplicate_key_update(dict(changes)))
    else:
        connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changes))


def live(table: FromClause) -> ColumnElement[bool]:
    # Written as `= false`, this tempts planners into the index on `deleted`, which matches nearly all rows.
    return table.c.deleted.is_not(true())


def ordered(keys: Sequence[Key]) -> list[ColumnElement[Any]]:
    return [key.asc() if direction == "asc" else key.desc() for key, direction in keys]


def following(keys: Sequence[Key], marker: Sequence[object]) -> ColumnElement[bool]:
    """Match the rows that come after the one whose keys have the values in `marker`."""
    (key, direction), value = keys[0], type_coerce(marker[0], keys[0][0].type)
    beyond, reached = (key > value, key >= value) if direction == "asc" else (key < value, key <= value)
    if len(keys) == 1:
        return beyond
    # The leading bound is what lets the database seek in an index.
    return and_(reached, or_(beyond, following(keys[1:], marker[1:])))
