"""Sorting a query and cutting it after a marker."""

from typing import Any

from sqlalchemy import Boolean, ColumnElement, Integer, Select, String, Table, cast, func

from glance_core.errors import Invalid, NotFound, quoted
from glance_plugins.metadefs.model import Paging
from glance_plugins.metadefs.storage import Transaction
from glance_plugins.sql import following, ordered


def paged(
    transaction: Transaction, query: Select[Any], table: Table, paging: Paging, is_marker: ColumnElement[bool]
) -> Select[Any]:
    if paging.sort_key not in table.c:
        raise Invalid(f"sort_key must be one of {', '.join(table.c.keys())}, not {quoted(paging.sort_key)}.")
    leading = [] if paging.sort_key in ("created_at", "id") else [_never_null(table, paging.sort_key)]
    columns = [*leading, table.c.created_at, table.c.id]
    keys = [(column, paging.sort_dir) for column in columns]
    if paging.marker:
        marker = transaction.connection.execute(table.select().with_only_columns(*columns).where(is_marker)).first()
        if marker is None:
            raise NotFound(f"The marker {quoted(paging.marker)} was not found.")
        query = query.where(following(keys, marker))
    return query.order_by(*ordered(keys)).limit(paging.limit)


def _never_null(table: Table, name: str) -> ColumnElement[Any]:
    column = table.c[name]
    if not column.nullable:
        return column
    if isinstance(column.type, Boolean):
        return func.coalesce(cast(column, Integer), 0)
    if isinstance(column.type, String):
        return func.coalesce(column, "")
    return func.coalesce(column, table.c.created_at)  # updated_at
