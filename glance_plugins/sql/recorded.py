"""Reading the catalog's locations where there is no service yet. It works on Glance's schema too."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import Connection, Row, and_, inspect, or_, select

from glance_core import Location, PluginContext
from glance_plugins.sql.baseline import image_locations as locations
from glance_plugins.sql.baseline import images
from glance_plugins.sql.catalog.images.read import json_object
from glance_plugins.sql.catalog.pending_deletes import PENDING
from glance_plugins.sql.catalog.url_cipher import UrlCipher
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import live

_HOLDING_DATA = (
    select(locations.c.id, locations.c.image_id, locations.c.value, locations.c.meta_data)
    .join_from(locations, images, images.c.id == locations.c.image_id)
    .where(or_(locations.c.status == PENDING, and_(live(locations), or_(live(images), images.c.status == PENDING))))
    .order_by(locations.c.id)
    .limit(1000)
)


def recorded_locations(context: PluginContext) -> Iterator[tuple[str, Location]]:
    """Yield each location that should hold data, after its image's id. A database with no tables has none."""
    database, cipher, after = context.shared(Database), context.shared(UrlCipher), 0
    if not database.read(lambda connection: inspect(connection).has_table(locations.name)):
        return
    while rows := database.read(partial(_page, after=after)):
        for _, image_id, url, metadata in rows:
            yield image_id, Location(cipher.decrypt(url), json_object(metadata) or {})
        after = rows[-1].id


def _page(connection: Connection, after: int) -> list[Row[int, str, str, str]]:
    return list(connection.execute(_HOLDING_DATA.where(locations.c.id > after)))
