"""The query string of GET /v2/images."""

import re
from datetime import datetime
from typing import Any

from oslo_utils import timeutils

from glance_core import Filter, Status
from glance_core.errors import Invalid, quoted
from glance_plugins.wsgi.http.queries import Query, integer

_WITH_OPERATOR = ("name", "id", "container_format", "disk_format")
_EXACT = ("owner", "checksum", "os_hash_algo", "os_hash_value")
_NUMBERS = ("size", "virtual_size", "min_disk", "min_ram")
_BOUNDS: dict[str, Any] = {"min": "gte", "max": "lte"}
_LIST_ITEM = re.compile(r'(?:"((?:[^"\\]|\\.)*)"|((?:[^",\\]|\\"?)*+))(,|\Z)', re.DOTALL)


def parse_listing(query: Query) -> tuple[list[Filter], dict[str, Any]]:
    """Return the arguments of `images.page`. Repeated conditions must all hold."""
    arguments: dict[str, Any] = {
        "limit": query.take_limit(),
        "marker": query.take("marker"),
        "visibility": query.take("visibility") or None,
        "tags": [tag.strip() for tag in query.take_all("tag")],
        "sort": _order(query),
        "properties": {},
    }
    if (member_status := query.take("member_status")) is not None:
        arguments["member_status"] = member_status
    if query.take("changes-since"):
        raise Invalid("changes-since belongs to version 1 of the API; use updated_at=gte:TIME.")
    query.take("deleted")  # deleted images are never listed
    filters = []
    for name, text in query.rest:
        if condition := _filter(name, text):
            filters.append(condition)
        elif arguments["properties"].setdefault(name, text) != text:
            filters.append(Filter("id", "in", []))  # a property cannot have two values
    return filters, arguments


def _filter(name: str, text: str) -> Filter | None:
    """Return the filter that a parameter stands for, or None if it names a property."""
    if name == "status":  # as in Glance, an unknown one matches nothing
        return Filter(name, "in", [each for each in _choices(name, text) if each in list(Status)])
    if name == "name" and text.startswith("contains:"):  # an image whose name is the whole text contains the rest
        return Filter(name, "contains", text.removeprefix("contains:"))
    if name in _WITH_OPERATOR:
        return Filter(name, "in", _choices(name, text))
    if name in _EXACT:
        return Filter(name, "eq", text)
    if name in ("created_at", "updated_at"):
        op: Any = text.partition(":")[0] if re.match("[a-zA-Z]+:", text) else None
        return Filter(name, op or "eq", _time(name, text.partition(":")[2] if op else text))
    if name in ("os_hidden", "protected"):
        word = text.lower() if name == "os_hidden" else text  # Glance is this strict only with protected
        if word not in ("true", "false"):
            raise Invalid(f"{name} must be true or false, not {quoted(text)}.")
        return Filter(name, "eq", word == "true")
    field, _, bound = name.rpartition("_")
    if field in _NUMBERS and bound in _BOUNDS:
        return Filter(field, _BOUNDS[bound], integer(name, text))
    return Filter(name, "eq", integer(name, text)) if name in _NUMBERS else None


def _choices(field: str, text: str) -> list[str]:
    """Return the values that a parameter matches, after its `eq:` or `in:` if it has one."""
    op, colon, operand = text.partition(":")
    # Clients send a name as it is, so whatever else the text may mean, it may be a name.
    literal = [text] if field == "name" or not colon else []
    if colon and op == "eq":
        return [operand, *literal]
    if colon and op == "in":
        items = _split(operand)
        if items is None and not literal:
            raise Invalid(f"In the list {quoted(operand)}, a quote does not enclose a whole item.")
        return [*(items or []), *literal]
    if not literal:
        raise Invalid(f"The operator for {field} must be eq or in, not {quoted(op)}.")
    return literal


def _split(text: str) -> list[str] | None:
    """Split at commas. An item in double quotes may hold commas, and quotes behind a backslash."""
    items: list[str] = []
    position = 0
    while found := _LIST_ITEM.match(text, position):
        raw = found[2] if found[1] is None else found[1]
        # Glance keeps the backslashes; what the user meant drops them. Either may be the name.
        items += {raw, re.sub(r'\\(["\\])', r"\1", raw)}
        if not found[3]:
            return items
        position = found.end()
    return None


def _time(field: str, text: str) -> datetime:
    # The + of a zone turns into a space when the client does not escape it.
    text = re.sub(r"(?<=\d)(?<!^\d{4}-\d\d-\d\d) (?=\d\d(:?\d\d)?$)", "+", text)
    try:
        return timeutils.parse_isotime(text)
    except (ValueError, OverflowError):
        raise Invalid(f"{field} needs an ISO 8601 time, such as 2027-01-31T12:00:00Z; not {quoted(text)}.") from None


def _order(query: Query) -> list[tuple[str, str]]:
    keys, directions = ([text.strip() for text in query.take_all(name)] for name in ("sort_key", "sort_dir"))
    if (sort := query.take("sort")) is not None:
        if keys or directions:
            raise Invalid("Use either sort, or sort_key and sort_dir; not both.")
        parts = (part.partition(":") for part in sort.split(","))
        return [(key.strip(), direction.strip() or "desc") for key, _, direction in parts]
    if len(directions) > 1 and len(directions) != len(keys):
        raise Invalid("Give one sort_dir, or one for each sort_key.")
    keys = keys or ["created_at"]
    return list(zip(keys, directions if len(directions) > 1 else (directions or ["desc"]) * len(keys), strict=True))
