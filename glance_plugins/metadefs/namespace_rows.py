"""The table of namespaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Select, or_, select, true

from glance_core.errors import Conflict, quoted
from glance_plugins.metadefs.entry_rows import ROWS
from glance_plugins.metadefs.model import SETTINGS, Document, Namespace, Paging
from glance_plugins.metadefs.paging import paged
from glance_plugins.metadefs.storage import Transaction, checked_row
from glance_plugins.sql import baseline, equals

_TABLE = baseline.metadef_namespaces


@dataclass(frozen=True)
class NamespaceViewer:
    """Decides which namespaces a caller sees: an admin all, and others the public ones and their project's own."""

    project_id: str | None
    is_admin: bool

    def sees(self, namespace: Namespace) -> bool:
        return self.is_admin or namespace.visibility == "public" or namespace.owner == self.project_id

    def condition(self) -> ColumnElement[bool]:
        own = equals(_TABLE.c.owner, *filter(None, [self.project_id]))
        return true() if self.is_admin else or_(_TABLE.c.visibility == "public", own)


@dataclass(frozen=True, kw_only=True)
class Filters:
    visibility: str | None = None
    resource_types: Sequence[str] | None = None


def get(transaction: Transaction, name: str, *, lock: bool = False) -> Namespace | None:
    query = _TABLE.select().where(equals(_TABLE.c.namespace, name))
    return next(iter(_fetch(transaction, query.with_for_update() if lock else query)), None)


def every(transaction: Transaction) -> list[Namespace]:
    return _fetch(transaction, _TABLE.select().order_by(_TABLE.c.id))


def search(transaction: Transaction, viewer: NamespaceViewer, filters: Filters, paging: Paging) -> list[Namespace]:
    query = _TABLE.select().where(viewer.condition())
    if filters.visibility is not None:
        query = query.where(equals(_TABLE.c.visibility, filters.visibility))
    if filters.resource_types is not None:
        links, types = baseline.metadef_namespace_resource_types, baseline.metadef_resource_types
        linked = select(links.c.namespace_id).join(types).where(equals(types.c.name, *filters.resource_types))
        query = query.where(_TABLE.c.id.in_(linked))
    is_marker = equals(_TABLE.c.namespace, paging.marker or "") & viewer.condition()
    return _fetch(transaction, paged(transaction, query, _TABLE, paging, is_marker))


def add(transaction: Transaction, settings: Document) -> Namespace:
    values = _values(transaction, settings) | transaction.creation_times()
    return Namespace(id=transaction.insert(_TABLE, values), **values)


def update(transaction: Transaction, namespace: Namespace, settings: Document) -> Namespace:
    values: dict[str, Any] = _values(transaction, settings, namespace.id) | {"updated_at": transaction.now()}
    transaction.connection.execute(_TABLE.update().where(_TABLE.c.id == namespace.id).values(values))
    return replace(namespace, **values)


def remove(transaction: Transaction, namespace: Namespace) -> None:
    for rows in ROWS.values():
        rows.clear(transaction, namespace)
    transaction.connection.execute(_TABLE.delete().where(_TABLE.c.id == namespace.id))


def remove_everything(transaction: Transaction) -> int:
    """Empty all the metadef tables, and return how many namespaces there were."""
    count = len(transaction.connection.execute(select(_TABLE.c.id).with_for_update()).all())
    for table in (*(rows.table for rows in ROWS.values()), _TABLE, baseline.metadef_resource_types):
        transaction.connection.execute(table.delete())
    return count


def _values(transaction: Transaction, settings: Document, own_id: int | None = None) -> dict[str, Any]:
    name = settings["namespace"]
    values = checked_row(_TABLE, f"namespace {quoted(name)}", {key: settings.get(key) for key in SETTINGS})
    if (holder := get(transaction, name)) and holder.id != own_id:
        raise Conflict(f"The namespace {quoted(name)} already exists.")
    return values


def _fetch(transaction: Transaction, query: Select[Any]) -> list[Namespace]:
    return [Namespace(**row) for row in transaction.connection.execute(query).mappings()]
