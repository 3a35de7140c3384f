"""Walking the whole catalog, for the commands that compare it with the stores."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, and_, func, or_, select

from glance_core import Location
from glance_plugins.sql.baseline import image_locations as locations
from glance_plugins.sql.baseline import images
from glance_plugins.sql.database import Database
from glance_plugins.sql.expressions import live
from glance_plugins.sql.image_reads import json_object
from glance_plugins.sql.pending import PENDING

_COPIES = (
    select(locations.c.id, locations.c.image_id, locations.c.value, locations.c.meta_data)
    .join(images, images.c.id == locations.c.image_id)
    .where(or_(locations.c.status == PENDING, and_(live(locations), or_(live(images), images.c.status == PENDING))))
    .order_by(locations.c.id)
)


class SqlInventory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count(self) -> int:
        statement = select(func.count()).select_from(images).where(live(images))
        return self._database.read(lambda connection: connection.scalar(statement)) or 0

    def image_ids(self, *, after: str, limit: int) -> Sequence[str]:
        statement = select(images.c.id).where(live(images), images.c.id > after).order_by(images.c.id).limit(limit)
        return self._database.read(lambda connection: connection.scalars(statement).all())

    def copies(self, *, after: int, limit: int) -> Sequence[tuple[int, str, Location]]:
        return self._copies(_COPIES.where(locations.c.id > after).limit(limit))

    def copies_of(self, image_id: str) -> Sequence[Location]:
        return [location for _, _, location in self._copies(_COPIES.where(locations.c.image_id == image_id))]

    def _copies(self, statement: Select[*tuple[Any, ...]]) -> list[tuple[int, str, Location]]:
        rows = self._database.read(lambda connection: connection.execute(statement).all())
        return [(key, image_id, Location(url, json_object(metadata) or {})) for key, image_id, url, metadata in rows]
