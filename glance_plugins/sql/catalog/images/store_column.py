"""The indexed `store` column of image locations: a copy of the store's id in their metadata.

Glance neither fills it nor keeps it up to date when it changes the metadata. So `store_source` holds the metadata
that it was taken from, and the column counts only while the two are the same.
"""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, MetaData, Row, String, Text, bindparam, func, or_, select, update

from glance_core.ports.repository import is_storable
from glance_plugins.sql import baseline
from glance_plugins.sql.connection.expressions import Verbatim

LONGEST_ID = 255

locations = baseline.image_locations.to_metadata(MetaData())
locations.append_column(Column("store", String(LONGEST_ID)))  # empty if the metadata names none
locations.append_column(Column("store_source", Text))

STORE_IS_STALE = or_(
    locations.c.store_source.is_(None),
    Verbatim(locations.c.store_source) != Verbatim(func.coalesce(locations.c.meta_data, "")),
)
STALE_ROWS = select(locations.c.id, locations.c.meta_data).where(STORE_IS_STALE)
_STALE_ROWS_OF_IMAGE = STALE_ROWS.where(locations.c.image_id == bindparam("image"))
_UPDATE_ROW = update(locations).where(locations.c.id == bindparam("key"))


def store_columns(metadata: str | None) -> dict[str, str]:
    """Return the values of `store` and `store_source` for a location with this JSON metadata."""
    try:
        store = json.loads(metadata or "{}").get("store")
    except (ValueError, AttributeError, RecursionError):
        store = None
    # MySQL would take an id that ends in a space for the one without.
    is_plain = isinstance(store, str) and len(store) <= LONGEST_ID and is_storable(store) and store == store.strip()
    return {"store": store if is_plain and max(store, default="") <= "\uffff" else "", "store_source": metadata or ""}


def fill_store_column(connection: Connection, rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
    connection.execute(_UPDATE_ROW, [{"key": key, **store_columns(metadata)} for key, metadata in rows])


def refresh_store_column(connection: Connection, image_id: str) -> None:
    if rows := connection.execute(_STALE_ROWS_OF_IMAGE, {"image": image_id}).all():
        fill_store_column(connection, rows)
