"""Turning rows into images.

Their details (properties, tags and locations) come as JSON aggregates in the same statement, or as rows of one more.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import orjson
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
from glance_plugins.sql.catalog.images.json_aggregates import JsonObject, JsonRows, JsonTexts
from glance_plugins.sql.connection.expressions import live

Details = tuple[dict[str, str | None], list[str], list[list[Any]]]  # a location is its row's id, URL and metadata

FIELDS = (
    *("id", "created_at", "updated_at", "status", "visibility", "name", "owner", "protected", "os_hidden"),
    *("disk_format", "container_format", "min_disk", "min_ram", "size", "virtual_size"),
    *("checksum", "os_hash_algo", "os_hash_value"),
)

_STATUSES, _VISIBILITIES = {str(each): each for each in Status}, {str(each): each for each in Visibility}
_PROPERTY, _TAG, _LOCATION = 0, 1, 2
_IDS_PER_STATEMENT = 1000
_WORTH_AGGREGATING_ON_MYSQL = 100  # images; it makes a table on disk for each aggregate of a TEXT column


def _details(of_image: Callable[[ColumnElement[str]], ColumnElement[bool]], *columns: list[Any]) -> list[Select[Any]]:
    """Select these columns of the properties, the tags and the locations."""
    tables = (image_properties, image_tags, image_locations)
    parts = [select(*own).where(of_image(it.c.image_id), live(it)) for it, own in zip(tables, columns, strict=True)]
    parts[_LOCATION] = parts[_LOCATION].where(image_locations.c.status == "active")
    return parts


def _detail_rows(of_image: Callable[[ColumnElement[str]], ColumnElement[bool]]) -> CompoundSelect[*tuple[Any, ...]]:
    properties, tags, locations = image_properties.c, image_tags.c, image_locations.c
    parts = _details(
        of_image,
        [literal_column(str(_PROPERTY)), properties.image_id, properties.id, properties.name, properties.value],
        [literal_column(str(_TAG)), tags.image_id, tags.id, tags.value, null()],
        [literal_column(str(_LOCATION)), locations.image_id, locations.id, locations.value, locations.meta_data],
    )
    return union_all(*parts)


# Built once: building a statement costs more than running these.
_IDS = bindparam("ids", expanding=True, type_=images.c.id.type)
_DETAILS_OF_ONE = _detail_rows(lambda image_id: image_id == bindparam("id"))
_DETAILS_OF_MANY = _detail_rows(lambda image_id: image_id.in_(_IDS))
_AGGREGATES = _details(
    lambda image_id: image_id == images.c.id,
    [JsonObject(image_properties.c.name, image_properties.c.value)],
    [JsonTexts(image_tags.c.value)],
    [JsonRows(image_locations.c.id, image_locations.c.value, image_locations.c.meta_data)],
)


def all_images(*, aggregated: bool) -> Select[Any]:
    details = [each.scalar_subquery() for each in _AGGREGATES] if aggregated else []
    return select(*(images.c[name] for name in FIELDS), *details)


@cache
def _by_id(*, aggregated: bool, or_deleted: bool) -> Select[Any]:
    statement = all_images(aggregated=aggregated).where(images.c.id == bindparam("id"))
    return statement if or_deleted else statement.where(live(images))


def should_aggregate(connection: Connection, count: int) -> bool:
    """Return whether JSON aggregates are the faster way to read the details of `count` images."""
    return connection.dialect.name != "mysql" or count >= _WORTH_AGGREGATING_ON_MYSQL


def read_image(connection: Connection, image_id: str, *, or_deleted: bool = False) -> Image | None:
    statement = _by_id(aggregated=should_aggregate(connection, 1), or_deleted=or_deleted)
    rows = connection.execute(statement, {"id": image_id}).all()
    return images_from_rows(connection, rows)[0] if rows else None


def images_from_rows(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Image]:
    """Make images of rows that were selected with `all_images`."""
    aggregated = [aggregated_details(row) for row in rows]
    read = read_details(connection, [row[0] for row, each in zip(rows, aggregated, strict=True) if each is None])
    return [_image(row, each or read[row[0]]) for row, each in zip(rows, aggregated, strict=True)]


def aggregated_details(row: Sequence[Any]) -> Details | None:
    """Return the details in a row's aggregates, or None if it has none or the database cut them short."""
    if len(row) == len(FIELDS):
        return None
    try:
        properties, tags, locations = orjson.loads(f"[{row[-3]},{row[-2]},{row[-1]}]")
    except orjson.JSONDecodeError:
        return None
    return properties, tags, locations


def read_details(connection: Connection, ids: Sequence[str]) -> dict[str, Details]:
    """Read the details of these images without aggregates, as one row for each detail."""
    found: dict[str, Details] = {image_id: ({}, [], []) for image_id in ids}
    for start in range(0, len(ids), _IDS_PER_STATEMENT):
        if len(ids) == 1:
            rows = connection.execute(_DETAILS_OF_ONE, {"id": ids[0]})
        else:
            rows = connection.execute(_DETAILS_OF_MANY, {"ids": ids[start : start + _IDS_PER_STATEMENT]})
        for kind, image_id, row_id, first, second in rows.all():
            properties, tags, locations = found.setdefault(image_id, ({}, [], []))
            if kind == _PROPERTY:
                properties[first] = second
            elif kind == _TAG:
                tags.append(first)
            else:
                locations.append([row_id, first, second])
    return found


def _image(row: Sequence[Any], details: Details) -> Image:
    """Make an image of a row in the order of FIELDS."""
    # Spelled out, because going through a dictionary takes twice as long.
    properties, tags, locations = details
    return Image(
        id=row[0],
        created_at=row[1],
        updated_at=row[2] or row[1],
        status=_STATUSES[row[3]],
        visibility=_VISIBILITIES[row[4]],
        name=row[5],
        owner=row[6],
        protected=row[7],
        os_hidden=row[8],
        disk_format=row[9],
        container_format=row[10],
        min_disk=row[11],
        min_ram=row[12],
        size=row[13],
        virtual_size=row[14],
        checksum=row[15],
        os_hash_algo=row[16],
        os_hash_value=row[17],
        properties=properties,
        tags=frozenset(tags),
        locations=tuple([Location(url, json_object(metadata) or {}) for _, url, metadata in sorted(locations)]),
    )


def json_object(text: str | None) -> dict[str, Any] | None:
    """Read a JSON column. One damaged value must not make a whole listing fail."""
    try:
        value = json.loads(text or "null")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
