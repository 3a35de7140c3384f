"""Turning rows into images. One statement brings them with their properties, tags and locations."""

import json
from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, select

from glance_core import Image, Location, Status, Visibility
from glance_plugins.sql.aggregates import JsonObject, JsonRows, JsonTexts
from glance_plugins.sql.baseline import image_locations, image_properties, image_tags, images
from glance_plugins.sql.expressions import live

FIELDS = (
    *("id", "created_at", "updated_at", "status", "visibility", "name", "owner", "protected", "os_hidden"),
    *("disk_format", "container_format", "min_disk", "min_ram", "size", "virtual_size"),
    *("checksum", "os_hash_algo", "os_hash_value"),
)

_PROPERTIES = select(image_properties.c.name, image_properties.c.value).where(live(image_properties))
_TAGS = select(image_tags.c.value).where(live(image_tags))
_LOCATIONS = select(image_locations.c.id, image_locations.c.value, image_locations.c.meta_data).where(
    live(image_locations), image_locations.c.status == "active"
)
_DETAILS = (
    (image_properties, _PROPERTIES, JsonObject),
    (image_tags, _TAGS, JsonTexts),
    (image_locations, _LOCATIONS, JsonRows),
)

# Built once: building a statement costs more than running these.
ALL_IMAGES = select(
    *(images.c[name] for name in FIELDS),
    *(
        rows.with_only_columns(gathered(*rows.selected_columns))
        .where(table.c.image_id == images.c.id)
        .scalar_subquery()
        for table, rows, gathered in _DETAILS
    ),
)
_ANY_BY_ID = ALL_IMAGES.where(images.c.id == bindparam("id"))
_LIVE_BY_ID = _ANY_BY_ID.where(live(images))


def read_image(connection: Connection, image_id: str, *, or_deleted: bool = False) -> Image | None:
    row = connection.execute(_ANY_BY_ID if or_deleted else _LIVE_BY_ID, {"id": image_id}).first()
    return None if row is None else image_of(connection, row)


def image_of(connection: Connection, row: Sequence[Any]) -> Image:
    """Make an image of a row that was selected with ALL_IMAGES."""
    *values, properties, tags, locations = row
    fields = dict(zip(FIELDS, values, strict=True))
    try:
        properties, tags, locations = orjson.loads(f"[{properties},{tags},{locations}]")
    except orjson.JSONDecodeError:  # more than the database gathers
        properties, tags, locations = read_details(connection, fields["id"])
    fields["status"], fields["visibility"] = Status(fields["status"]), Visibility(fields["visibility"])
    fields["updated_at"] = fields["updated_at"] or fields["created_at"]
    fields["properties"], fields["tags"] = properties, frozenset(tags)
    fields["locations"] = tuple([Location(url, json_object(metadata) or {}) for _, url, metadata in sorted(locations)])
    return Image(**fields)


def read_details(connection: Connection, image_id: str) -> tuple[dict[str, str | None], list[str], list[list[Any]]]:
    """The plain way to what ALL_IMAGES gathers."""
    properties, tags, locations = (
        connection.execute(rows.where(table.c.image_id == image_id)).all() for table, rows, _ in _DETAILS
    )
    return {row.name: row.value for row in properties}, [tag for (tag,) in tags], [list(row) for row in locations]


def json_object(text: str | None) -> dict[str, Any] | None:
    """Read a JSON column. One damaged value must not make a whole listing fail."""
    try:
        value = json.loads(text or "null")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
