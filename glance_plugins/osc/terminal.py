"""Printing a server's text, which other projects and upstreams have a say in, so that it cannot steer a terminal."""

import json
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any

Table = tuple[list[str], list[list[Any]]]


def printable(text: str) -> str:
    """Return the text with escapes in place of controls, line breaks and invisible characters."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def is_for_programs(arguments: Namespace) -> bool:
    """Return whether the chosen format keeps structure, and does its own escaping."""
    return arguments.formatter in ("json", "yaml")


def cell(arguments: Namespace, value: object) -> object:
    """Return a value as the chosen format should get it. A list or a mapping has a line for each item."""
    if is_for_programs(arguments) or isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        return "\n".join(f"{_line(name)}={_line(item)}" for name, item in value.items())
    return "\n".join(map(_line, value)) if isinstance(value, list) else _line(value)


def table(arguments: Namespace, columns: Mapping[str, str], items: Iterable[Mapping[str, Any]]) -> Table:
    """Return what a listing command does. `columns` maps each title to a key of the items."""
    return list(columns), [[cell(arguments, item.get(key)) for key in columns.values()] for item in items]


def _line(value: object) -> str:
    return (
        "" if value is None else printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    )
