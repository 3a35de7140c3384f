"""Aggregates that turn rows into one JSON text, which a driver delivers many times faster than the rows."""

from typing import Any, ClassVar

from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


def _concatenated(opening: str, item: str, closing: str) -> str:
    """Return MySQL's SQL for joining items between two brackets."""
    # MySQL cuts a long text short without an error. The closing bracket is then left out, so that it is not JSON.
    items = f"IFNULL(GROUP_CONCAT({item}), '')"
    return f"CONCAT('{opening}', {items}, IF(LENGTH({items}) + 4 < @@group_concat_max_len, '{closing}', ''))"


class _Aggregate(FunctionElement[str]):
    inherit_cache = True
    sql: ClassVar[dict[str, str]]  # by dialect


class JsonObject(_Aggregate):
    """A JSON object made from a column of names and a column of texts."""

    inherit_cache = True
    sql: ClassVar = {
        "sqlite": "json_group_object({0}, {1})",
        "postgresql": "coalesce(json_object_agg({0}, {1})::text, '{{}}')",
        "mysql": _concatenated("{{", "JSON_QUOTE({0}), ':', IFNULL(JSON_QUOTE({1}), 'null')", "}}"),
    }


class JsonTexts(_Aggregate):
    """A JSON list of one column's texts, none of them NULL."""

    inherit_cache = True
    sql: ClassVar = {
        "sqlite": "json_group_array({0})",
        "postgresql": "coalesce(json_agg({0})::text, '[]')",
        "mysql": _concatenated("[", "JSON_QUOTE({0})", "]"),
    }


class JsonRows(_Aggregate):
    """A JSON list that has a list for each row."""

    inherit_cache = True
    sql: ClassVar = {
        "sqlite": "json_group_array(json_array({all}))",
        "postgresql": "coalesce(json_agg(json_build_array({all}))::text, '[]')",
        "mysql": _concatenated("[", "JSON_ARRAY({all})", "]"),
    }


@compiles(_Aggregate)
def _compile(element: _Aggregate, compiler: SQLCompiler, **options: Any) -> str:
    columns = [compiler.process(column, **options) for column in element.clauses]
    return element.sql[compiler.dialect.name].format(*columns, all=", ".join(columns))
