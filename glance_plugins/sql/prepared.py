"""The hottest reads. On SQLite they take less time than SQLAlchemy's way to the driver, so they go there directly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Select
from sqlalchemy.dialects import sqlite

_SQLITE = sqlite.dialect()


class Prepared:
    """A SELECT that is compiled once, on first use."""

    def __init__(self, statement: Select[Any]) -> None:
        self.statement = statement
        self._direct: _Direct | None = None

    def rows(self, connection: Connection, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        if connection.dialect.name == "sqlite":
            direct = self._direct = self._direct or _Direct(self.statement)
            if direct.is_complete:
                return direct.rows(connection.connection.driver_connection, values)
        return connection.execute(self.statement, values).all()


class _Direct:
    def __init__(self, statement: Select[Any]) -> None:
        compiled = statement.compile(dialect=_SQLITE)
        self.is_complete = not compiled.post_compile_params  # the SQL for a list of values depends on its length
        self._sql = compiled.string
        self._parameters = [
            (name, bind.effective_value, bind.type.dialect_impl(_SQLITE).bind_processor(_SQLITE))
            for name in compiled.positiontup or ()
            for bind in [compiled.binds[name]]
        ]
        self._conversions: list[tuple[int, Callable[[Any], Any]]] = [
            (index, convert)
            for index, column in enumerate(statement.selected_columns)
            if (convert := column.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None))
        ]

    def rows(self, driver: Any, values: Mapping[str, object]) -> list[list[Any]]:
        arguments = [
            convert(values.get(name, constant)) if convert else values.get(name, constant)
            for name, constant, convert in self._parameters
        ]
        rows = list(map(list, driver.execute(self._sql, arguments).fetchall()))
        for index, convert in self._conversions:
            for row in rows:
                row[index] = convert(row[index])
        return rows
