"""Transactions on the metadef tables, and the limits of their columns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Table

from glance_core import PluginContext
from glance_core.errors import Conflict, Invalid
from glance_plugins.metadefs.model import Document
from glance_plugins.metadefs.validation import check_characters
from glance_plugins.sql import Database, DuplicateKey

Result = TypeVar("Result")

MAX_TEXT_BYTES = 65_535  # MySQL's TEXT
LOOKALIKES = "MySQL and MariaDB tell no difference of case, accents or trailing spaces"

_ATTEMPTS = 5


@dataclass(frozen=True)
class Transaction:
    """An open transaction on the metadef tables.

    With `from_files`, new rows have no `updated_at` and new resource types are protected, as in Glance.
    """

    connection: Connection
    now: Callable[[], datetime]
    from_files: bool = False

    def creation_times(self) -> dict[str, Any]:
        now = self.now()
        return {"created_at": now, "updated_at": None if self.from_files else now}

    def insert(self, table: Table, values: Document) -> int:
        """Add a row and return its id."""
        key: Any = self.connection.execute(table.insert().values(values)).inserted_primary_key
        return int(key.id)


class MetadefStorage:
    """Runs transactions on the metadef tables."""

    def __init__(self, context: PluginContext) -> None:
        self.database = context.shared(Database)

    def read(self, work: Callable[[Transaction], Result]) -> Result:
        return self.database.read(lambda connection: work(Transaction(connection, self.database.now)))

    def write(self, work: Callable[[Transaction], Result], *, of: str = "", from_files: bool = False) -> Result:
        """Run `work` in a transaction, and again if it meets a duplicate key. It is `of` one namespace, or of any.

        `work` must look before it inserts. If it loses a race, the next attempt then sees the winner's row.
        """
        locks = [("metadef_namespaces", of)]
        for _ in range(_ATTEMPTS):
            with suppress(DuplicateKey):
                return self.database.write(
                    lambda each: work(Transaction(each, self.database.now, from_files)), locks=locks
                )
        raise Conflict(f"Two names are the same to the database: {LOOKALIKES}.")


def checked_row(table: Table, what: str, values: Document) -> dict[str, Any]:
    """Return a row's values if every database can hold them whole."""
    for column, value in values.items():
        if isinstance(value, str):
            part = f"The {'definition' if column == 'json_schema' else column} of {what}"
            check_characters(part, value)
            if (limit := getattr(table.c[column].type, "length", None)) and len(value) > limit:
                raise Invalid(f"{part} has {len(value)} characters; the limit is {limit}.")
            if (size := len(value.encode())) > MAX_TEXT_BYTES:
                raise Invalid(f"{part} takes {size} bytes; the limit is {MAX_TEXT_BYTES}.")
    return dict(values)
