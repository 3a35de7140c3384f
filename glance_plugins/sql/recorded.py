"""Reading the catalog where there is no service yet. It works on Glance's schema too."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from sqlalchemy import Connection, Row, and_, exists, func, inspect, or_, select

from glance_core import Location, PluginContext
from glance_plugins.sql.baseline import image_locations as locations
from glance_plugins.sql.baseline import images, tasks
from glance_plugins.sql.catalog.images.read import json_object
from glance_plugins.sql.catalog.inventory import UNFINISHED
from glance_plugins.sql.catalog.leases import leases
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


def stranded_images(context: PluginContext, *, silent_for: timedelta) -> Sequence[str]:
    """Return the ids of the images that show work with no lease, of which the catalog has heard nothing for so long."""
    database = context.shared(Database)
    since, column = database.now() - silent_for, images.c
    lively = exists().where(tasks.c.image_id == column.id, tasks.c.updated_at > since)
    only_staged = and_(column.status == "uploading", column.size.is_not(None))
    found = UNFINISHED.where(func.coalesce(column.updated_at, column.created_at) <= since, ~lively, ~only_staged)

    def work(connection: Connection) -> Sequence[str]:
        ids = connection.scalars(found).all()
        leased = (
            set(connection.scalars(select(leases.c.image_id))) if inspect(connection).has_table(leases.name) else ()
        )
        return [each for each in ids if each not in leased]

    return database.read(work)


def _page(connection: Connection, after: int) -> list[Row[int, str, str, str]]:
    return list(connection.execute(_HOLDING_DATA.where(locations.c.id > after)))
