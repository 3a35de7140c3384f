"""The statements behind a listing: visibility, filters, order and paging, all in SQL."""

from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Select, Subquery, and_, or_, select

from glance_core import Image
from glance_core.ports.repository import ImageQuery, Viewer
from glance_plugins.sql.baseline import images
from glance_plugins.sql.catalog.images import search_filters as filters
from glance_plugins.sql.catalog.images import search_indexed as walks
from glance_plugins.sql.catalog.images.read import all_images, complete, gathers
from glance_plugins.sql.catalog.images.search_filters import Condition, Shape
from glance_plugins.sql.connection.expressions import live, ordered

KEPT_SHAPES = 128
# Planners make a join of each EXISTS, and PostgreSQL takes minutes to order 200.
_JOINED_DETAILS = 3


def search(connection: Connection, query: ImageQuery, viewer: Viewer, after: Image | None) -> list[Image]:
    shape, values = filters.split(query, viewer, after)
    if walks.may_have_horizon(shape):
        values["horizon"] = connection.scalar(_horizon(shape), values | {"last": query.limit - 1})
    statement = _images(shape, values.get("horizon") is not None, gathers(connection, query.limit))
    return complete(connection, connection.execute(statement, values).all())


@lru_cache(KEPT_SHAPES)
def _horizon(shape: Shape) -> Select[Any]:
    return walks.horizon(shape)


@lru_cache(KEPT_SHAPES)
def _images(shape: Shape, has_horizon: bool, gathered: bool) -> Select[Any]:
    """The page is chosen first, so that only its images have their details gathered."""
    page = walks.walked_page(shape, has_horizon=has_horizon) if walks.can_walk(shape) else _sorted_page(shape)
    order = ordered([(page.c[name], direction) for name, direction in shape.order])
    found = all_images(gathered=gathered).join_from(page, images, images.c.id == page.c.id)
    return found.order_by(*order)


def _sorted_page(shape: Shape) -> Subquery:
    """The plain way to a page's sort keys, for any order."""
    keys, details = filters.sort_keys(shape), filters.required_details(shape)
    return (
        select(*(key.label(name) for (key, _), (name, _) in zip(keys, shape.order, strict=True)))
        .where(live(images), _listed(shape), *filters.row_conditions(shape))
        .where(*(rows.exists() for rows in details[:_JOINED_DETAILS]), *map(filters.probed, details[_JOINED_DETAILS:]))
        .order_by(*ordered(keys))
        .limit(filters.LIMIT)
        .subquery()
    )


def _listed(shape: Shape) -> Condition:
    """The SQL form of the model's `is_listed`."""
    visibility, asked = images.c.visibility, filters.asked_visibility(shape)
    if shape.is_admin:
        return asked
    open_to_viewer = and_(visibility != "private", or_(visibility != "shared", filters.membership(shape).exists()))
    return and_(asked, or_(filters.OWNED, open_to_viewer))
