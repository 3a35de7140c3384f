"""Letting a column of SQLite hold NULL, for which it has had no statement until lately.

The rows need no change, so this edits the table's stored definition, as SQLite's manual describes under ALTER TABLE.
"""

import re

from sqlalchemy import Connection, text

from glance_core.errors import ConfigError
from glance_plugins.sql.upgrade import render

_NAME = r'("[^"]+"|`[^`]+`|\[[^]]+]|[\w$]+)'
DROP_NOT_NULL = re.compile(rf"\s*ALTER\s+TABLE\s+{_NAME}\s+ALTER\s+(?:COLUMN\s+)?{_NAME}\s+DROP\s+NOT\s+NULL\s*", re.I)
_OF_TABLE = "type = 'table' AND name = :table COLLATE NOCASE"


def drop_not_null(connection: Connection, table: str, column: str) -> None:
    """Change the column within the connection's transaction. The names may be quoted."""
    names = {"table": _bare(table), "column": _bare(column)}
    is_required = text('SELECT "notnull" FROM pragma_table_info(:table) WHERE name = :column COLLATE NOCASE')
    if connection.scalar(is_required, names) is None:
        raise ConfigError(f"a revision changes {table}.{column}, and there is no such column")
    old = connection.execute(text(f"SELECT sql FROM sqlite_master WHERE {_OF_TABLE}"), names).scalar_one()
    version = connection.exec_driver_sql("PRAGMA schema_version").scalar_one()
    connection.exec_driver_sql("PRAGMA writable_schema = ON")
    try:
        new = {"sql": _without_not_null(old, names["column"]), **names}
        connection.execute(text(f"UPDATE sqlite_master SET sql = :sql WHERE {_OF_TABLE}"), new)
        connection.exec_driver_sql(f"PRAGMA schema_version = {version + 1}")  # so that other connections read it again
    finally:
        connection.exec_driver_sql("PRAGMA writable_schema = RESET")
    # This parses the new definition, so a bad one is never committed.
    if connection.scalar(is_required, names):
        raise ConfigError(f"SQLite cannot let {table}.{column} hold NULL")


def _without_not_null(definition: str, column: str) -> str:
    tokens = list(render.tokens(definition, "sqlite"))
    pieces = [piece for _, piece in tokens]
    items: list[list[int]] = [[]]  # for each column or constraint, where its words outside brackets are
    depth = 0
    for position, (kind, piece) in enumerate(tokens):
        depth += (piece == "(") - (piece == ")")
        if depth == 1 and piece == ",":
            items.append([])
        elif depth == 1 and kind != "comment" and piece.strip("()").strip():
            items[-1].append(position)
    own = next((item for item in items if _bare(pieces[item[0]]).lower() == column.lower()), [])
    words = [pieces[position].upper() for position in own]
    for at in range(1, len(words)):
        if words[at : at + 2] == ["NOT", "NULL"]:
            for position in own[at : at + (5 if words[at + 2 : at + 4] == ["ON", "CONFLICT"] else 2)]:
                pieces[position] = ""
    return "".join(pieces)


def _bare(name: str) -> str:
    return name[1:-1] if name[0] in "\"'`[" else name
