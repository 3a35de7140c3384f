"""The rule that a new foreign key never refuses a delete by code that does not know of it.

Such code is the purge, Glance, other plugins, and the plugin's own last release. It deletes from every table that is
not new, and through cascades from new ones too.
"""

from collections.abc import Iterator, Mapping

from glance_core import Release
from glance_plugins.sql.testing.tables import ForeignKey, Table


def refusing_keys(tables: Mapping[str, Table], release: Release) -> Iterator[str]:
    """Yield what is wrong with the keys that the release has added so far."""
    for table in tables.values():
        for key in (each for each in table.keys if each.added == release):
            target = key.target.name.lower()
            if "set null" in (key.on_delete, key.on_update):
                for name in key.columns:
                    if obstacle := _why_never_null(tables, table, name):
                        yield (
                            f"a foreign key to {target} would stop purges or changes: it is to SET NULL, and "
                            f"{table.name}.{name} {obstacle}; allow NULL there, or use CASCADE"
                        )
            if key.on_delete not in ("cascade", "set null") and (origin := _deleted_from(tables, key, release, set())):
                way = "" if origin == target else f", which cascade from {origin}"
                yield (
                    f"a foreign key to {target} would stop purges and running servers' deletes{way}; "
                    "give it ON DELETE CASCADE or SET NULL"
                )


def _deleted_from(tables: Mapping[str, Table], key: ForeignKey, release: Release, seen: set[str]) -> str | None:
    """Return a table in use from which a delete reaches the key's target."""
    name = key.target.name.lower()
    table = tables.get(name)
    if table is None or table.made != release or table.namespace != key.target.db.lower():
        return name
    if name in seen:
        return None
    seen.add(name)
    origins = (_deleted_from(tables, each, release, seen) for each in table.keys if each.on_delete == "cascade")
    return next(filter(None, origins), None)


def _why_never_null(tables: Mapping[str, Table], table: Table, name: str) -> str | None:
    if (column := table.columns.get(name)) is None:
        return "is not known to allow it"
    if column.is_required or column.is_computed or name in table.primary_key:
        return "is NOT NULL, computed or in the primary key"
    if name in table.checked:
        return "is named by a CHECK or a computed column"
    for other in tables.values():
        for key in other.keys:
            is_to_it = key.target.name.lower() == table.name and name in key.target_columns
            if is_to_it and key.on_update != "set null":
                return f"is the target of a key of {other.name}"
    return None
