"""Turning rows into images, in two statements however many there are."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    bindparam,
    literal_column,
    null,
    select,
    union_all,
)

from glance_core import Image, Location, Status, Visibility
from glance_plugins.sql.baseline import image_locations, image_properties, image_tags, images
from glance_plugins.sql.expressions import live

FIELDS = (
    *("id", "created_at", "updated_at", "status", "visibility", "name", "owner", "protected", "os_hidden"),
    *("disk_format", "container_format", "min_disk", "min_ram", "size", "virtual_size"),
    *("checksum", "os_hash_algo", "os_hash_value"),
)
ALL_IMAGES = select(*(images.c[name] for name in FIELDS))

_PROPERTY, _TAG, _LOCATION = 0, 1, 2
_IDS_PER_STATEMENT = 1000


def _children(of_image: Callable[[ColumnElement[str]], ColumnElement[bool]]) -> CompoundSelect[Any]:
    kinds: list[tuple[int, Any, Any, Any]] = [
        (_PROPERTY, image_properties, image_properties.c.name, image_properties.c.value),
        (_TAG, image_tags, image_tags.c.value, null()),
        (_LOCATION, image_locations, image_locations.c.value, image_locations.c.meta_data),
    ]
    parts: list[Select[Any]] = [
        select(literal_column(str(kind)), table.c.id, table.c.image_id, first, second).where(
            of_image(table.c.image_id), live(table)
        )
        for kind, table, first, second in kinds
    ]
    parts[_LOCATION] = parts[_LOCATION].where(image_locations.c.status == "active")
    return union_all(*parts)


# Built once: building a statement costs more than running these.
_ANY_BY_ID = ALL_IMAGES.where(images.c.id == bindparam("id"))
_LIVE_BY_ID = _ANY_BY_ID.where(live(images))
_IDS = bindparam("ids", expanding=True, type_=images.c.id.type)
_CHILDREN_OF_ONE = _children(lambda image_id: image_id == bindparam("id"))
_CHILDREN_OF_MANY = _children(lambda image_id: image_id.in_(_IDS))


def read_image(connection: Connection, image_id: str, *, or_deleted: bool = False) -> Image | None:
    rows = connection.execute(_ANY_BY_ID if or_deleted else _LIVE_BY_ID, {"id": image_id}).all()
    return complete(connection, rows)[0] if rows else None


def complete(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Image]:
    """Make images of rows that were selected with ALL_IMAGES."""
    ids = [row[0] for row in rows]
    properties: dict[str, dict[str, str | None]] = defaultdict(dict)
    tags: dict[str, list[str]] = defaultdict(list)
    locations: dict[str, dict[int, Location]] = defaultdict(dict)
    for kind, row_id, image_id, first, second in _child_rows(connection, ids):
        if kind == _PROPERTY:
            properties[image_id][first] = second
        elif kind == _TAG:
            tags[image_id].append(first)
        else:
            locations[image_id][row_id] = Location(first, json_object(second) or {})

    found = []
    for image_id, row in zip(ids, rows, strict=True):
        fields = dict(zip(FIELDS, row, strict=True))
        fields["status"], fields["visibility"] = Status(fields["status"]), Visibility(fields["visibility"])
        fields["updated_at"] = fields["updated_at"] or fields["created_at"]
        copies = tuple(location for _, location in sorted(locations[image_id].items()))
        found.append(Image(**fields, properties=properties[image_id], tags=frozenset(tags[image_id]), locations=copies))
    return found


def json_object(text: str | None) -> dict[str, Any] | None:
    """Read a JSON column. One damaged value must not make a whole listing fail."""
    try:
        value = json.loads(text or "null")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _child_rows(connection: Connection, ids: Sequence[str]) -> Sequence[Any]:
    if len(ids) == 1:
        return connection.execute(_CHILDREN_OF_ONE, {"id": ids[0]}).all()
    rows: list[Any] = []
    for start in range(0, len(ids), _IDS_PER_STATEMENT):
        rows += connection.execute(_CHILDREN_OF_MANY, {"ids": ids[start : start + _IDS_PER_STATEMENT]}).all()
    return rows
