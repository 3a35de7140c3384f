"""The tables of a namespace's entries, with values encoded as Glance encodes them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, Table, select

from glance_core.errors import Conflict, quoted
from glance_plugins.metadefs.kinds import ASSOCIATIONS, OBJECTS, PROPERTIES, TAGS, Kind
from glance_plugins.metadefs.model import Document, Namespace, NamespaceEntry, Paging, without_nulls
from glance_plugins.metadefs.paging import paged
from glance_plugins.metadefs.storage import Transaction, checked_row
from glance_plugins.sql import baseline, equals

_TYPES = baseline.metadef_resource_types


class EntryRows:
    """A table of named entries. Names compare as the database compares them."""

    def __init__(self, kind: Kind, table: Table) -> None:
        self.kind, self.table = kind, table

    def get(self, transaction: Transaction, namespace: Namespace, name: str) -> NamespaceEntry | None:
        row = transaction.connection.execute(self._select().where(self._is(namespace, name))).first()
        return None if row is None else self._entry(row)

    def of(self, transaction: Transaction, namespace: Namespace) -> list[NamespaceEntry]:
        """Return a namespace's entries in the order in which they were added."""
        return self.of_each(transaction, [namespace])[namespace.id]

    def of_each(self, transaction: Transaction, namespaces: Sequence[Namespace]) -> dict[int, list[NamespaceEntry]]:
        query = self._select().where(self.table.c.namespace_id.in_([each.id for each in namespaces]))
        entries = defaultdict(list)
        for row in transaction.connection.execute(query.order_by(self.table.c.created_at, *self.table.primary_key)):
            entries[row.namespace_id].append(self._entry(row))
        return entries

    def page(self, transaction: Transaction, namespace: Namespace, paging: Paging) -> list[NamespaceEntry]:
        query = self._select().where(self.table.c.namespace_id == namespace.id)
        query = paged(transaction, query, self.table, paging, self._is(namespace, paging.marker or ""))
        return [self._entry(row) for row in transaction.connection.execute(query)]

    def add(
        self, transaction: Transaction, namespace: Namespace, entries: Sequence[NamespaceEntry]
    ) -> list[NamespaceEntry]:
        if not entries:
            return []
        taken = self._names(transaction, namespace)
        rows, added = [], []
        for entry in entries:
            if entry.name in taken:
                raise self._duplicate(namespace, entry)
            taken.add(entry.name)
            times = transaction.creation_times()
            rows.append({**self._values(transaction, entry), "namespace_id": namespace.id, **times})
            added.append(replace(entry, **times))
        transaction.connection.execute(self.table.insert(), rows)
        return added

    def update(
        self, transaction: Transaction, namespace: Namespace, old: NamespaceEntry, new: NamespaceEntry
    ) -> NamespaceEntry:
        if (holder := self.get(transaction, namespace, new.name)) and holder.name != old.name:
            raise self._duplicate(namespace, new)
        now = transaction.now()
        values = {**self._values(transaction, new), "updated_at": now}
        transaction.connection.execute(self.table.update().where(self._is(namespace, old.name)).values(values))
        return replace(new, created_at=old.created_at, updated_at=now)

    def remove(self, transaction: Transaction, namespace: Namespace, entry: NamespaceEntry) -> None:
        transaction.connection.execute(self.table.delete().where(self._is(namespace, entry.name)))

    def clear(self, transaction: Transaction, namespace: Namespace) -> None:
        transaction.connection.execute(self.table.delete().where(self.table.c.namespace_id == namespace.id))

    def _names(self, transaction: Transaction, namespace: Namespace) -> set[str]:
        query = self._select().where(self.table.c.namespace_id == namespace.id)
        return set(transaction.connection.scalars(query.with_only_columns(query.selected_columns.name)))

    def _duplicate(self, namespace: Namespace, entry: NamespaceEntry) -> Conflict:
        return Conflict(f"The namespace {quoted(namespace.namespace)} already has the {self._label(entry)}.")

    def _label(self, entry: NamespaceEntry) -> str:
        return f"{self.kind.noun} {quoted(entry.name)}"

    def _entry(self, row: Row[Any]) -> NamespaceEntry:
        return NamespaceEntry(row.name, self._decode(row), row.created_at, row.updated_at)

    def _select(self) -> Select[Any]:
        return self.table.select()

    def _is(self, namespace: Namespace, name: str) -> ColumnElement[bool]:
        return (self.table.c.namespace_id == namespace.id) & equals(self.table.c.name, name)

    def _values(self, transaction: Transaction, entry: NamespaceEntry) -> Document:
        return checked_row(self.table, self._label(entry), {"name": entry.name, **self._encode(entry.fields)})

    def _encode(self, fields: Document) -> Document:
        return {key: fields.get(key) for key in self.kind.fields}

    def _decode(self, row: Row[Any]) -> Document:
        return without_nulls({key: getattr(row, key) for key in self.kind.fields})


class _PropertyRows(EntryRows):
    def _encode(self, fields: Document) -> Document:
        return {"json_schema": json.dumps(fields)}

    def _decode(self, row: Row[Any]) -> Document:
        return json.loads(row.json_schema) or {}


class _ObjectRows(EntryRows):
    def _encode(self, fields: Document) -> Document:
        return {
            "description": fields.get("description"),
            "required": ",".join(fields.get("required", ())) or None,
            "json_schema": json.dumps(fields.get("properties", {})),
        }

    def _decode(self, row: Row[Any]) -> Document:
        return {
            **without_nulls({"description": row.description}),
            "required": row.required.split(",") if row.required else [],
            "properties": json.loads(row.json_schema) or {},  # Glance's loader writes null for none
        }


class _AssociationRows(EntryRows):
    """The table of associations. Their names are in the table of resource types, which gains a row for a new name."""

    def _select(self) -> Select[Any]:
        return select(self.table, _TYPES.c.name).join_from(self.table, _TYPES)

    def _is(self, namespace: Namespace, name: str) -> ColumnElement[bool]:
        return (self.table.c.namespace_id == namespace.id) & self.table.c.resource_type_id.in_(_type_id(name))

    def _values(self, transaction: Transaction, entry: NamespaceEntry) -> Document:
        type_id = transaction.connection.scalar(_type_id(entry.name))
        if type_id is None:
            new_type = {"name": entry.name, "protected": transaction.from_files, **transaction.creation_times()}
            type_id = transaction.insert(_TYPES, checked_row(_TYPES, self._label(entry), new_type))
        return checked_row(self.table, self._label(entry), {"resource_type_id": type_id, **self._encode(entry.fields)})


def _type_id(name: str) -> Select[Any]:
    return select(_TYPES.c.id).where(equals(_TYPES.c.name, name))


def resource_types(transaction: Transaction) -> list[NamespaceEntry]:
    rows = transaction.connection.execute(_TYPES.select().order_by(_TYPES.c.id))
    return [NamespaceEntry(row.name, {}, row.created_at, row.updated_at) for row in rows]


ROWS = {
    rows.kind: rows
    for rows in (
        _AssociationRows(ASSOCIATIONS, baseline.metadef_namespace_resource_types),
        _ObjectRows(OBJECTS, baseline.metadef_objects),
        EntryRows(TAGS, baseline.metadef_tags),
        _PropertyRows(PROPERTIES, baseline.metadef_properties),
    )
}
