"""Checks of single values, with the limits that the baseline schema sets on every database."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import TypeVar
from uuid import UUID

from glance_core.errors import Invalid, quoted

MAX_NAME_LENGTH = 255
MAX_TEXT_BYTES = 65535
MAX_INT32 = 2**31 - 1
MAX_INT64 = 2**63 - 1

# PostgreSQL cannot hold NUL, nothing can encode a lone surrogate, and the MySQL tables are utf8mb3.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\U00010000-\U0010ffff]")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

Choice = TypeVar("Choice", bound=StrEnum)


def is_storable(text: str) -> bool:
    return _UNSTORABLE.search(text) is None


def made_storable(text: str) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def document(what: str, value: Mapping[str, object]) -> Mapping[str, object]:
    """Check that a mapping fits a JSON column."""
    try:
        size = len(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        raise Invalid(f"{what} must hold only what JSON can.") from None
    if size > MAX_TEXT_BYTES:
        raise Invalid(f"{what} has {size} bytes as JSON; the limit is {MAX_TEXT_BYTES}.")
    return value


def text(what: str, value: object, *, max_length: int | None = MAX_NAME_LENGTH) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{what} must be a string, not {quoted(value)}.")
    if max_length is not None and len(value) > max_length:
        raise Invalid(f"{what} has {len(value)} characters; the limit is {max_length}.")
    if found := _UNSTORABLE.search(value):
        raise Invalid(
            f"{what} contains U+{ord(found[0]):04X}; the catalog cannot store NUL, lone surrogates "
            "or 4 byte unicode characters."
        )
    return value


def long_text(what: str, value: object) -> str:
    """Check that a string fits a TEXT column, which on MySQL is measured in bytes."""
    checked = text(what, value, max_length=None)
    if (size := len(checked.encode())) > MAX_TEXT_BYTES:
        raise Invalid(f"{what} has {size} bytes as UTF-8; the limit is {MAX_TEXT_BYTES}.")
    return checked


def texts(what: str, values: object) -> list[str]:
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise Invalid(f"{what} must be a list of strings, not {quoted(values)}.")
    return [text(f"Each of {what}", value) for value in values]


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{what} must be true or false, not {quoted(value)}.")
    return value


def count(what: str, value: object, *, maximum: int = MAX_INT64) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # JSON Schema counts 1.0 as an integer
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= maximum:
        raise Invalid(f"{what} must be a whole number from 0 to {maximum}, not {quoted(value)}.")
    return value


def one_of(what: str, value: object, choices: Iterable[str]) -> str:
    allowed = list(choices)
    if not isinstance(value, str) or value not in allowed:
        raise Invalid(f"{what} must be one of {', '.join(allowed)}; not {quoted(value)}.")
    return value


def choice(what: str, value: object, kind: type[Choice]) -> Choice:
    return kind(one_of(what, value, kind))


def identifier(what: str, value: object) -> str:
    """Return an id as text. Any text may be looked up, since older records need not have a UUID."""
    if not isinstance(value, str | UUID):
        raise Invalid(f"{what} is named by its id, as a string or a UUID; not by {quoted(value)}.")
    return str(value)


def uuid(what: str, value: object) -> str:
    if isinstance(value, UUID):
        return str(value)
    if not isinstance(value, str) or not _UUID.fullmatch(value):
        raise Invalid(f"{what} must be a UUID, not {quoted(value)}.")
    return value


def is_usable_hash(name: str) -> bool:
    """Return whether hashlib has the algorithm, with a digest of fixed length that the catalog can hold."""
    try:
        return 0 < hashlib.new(name, usedforsecurity=False).digest_size <= 64
    except (TypeError, ValueError):
        return False
