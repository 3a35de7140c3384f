"""The statements behind a listing: visibility, filters, order and paging, all in SQL."""

from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Select, Subquery, and_, or_, select

from glance_core import Image
from glance_core.ports.repository import ImageQuery, Viewer
from glance_plugins.sql.baseline import images
from glance_plugins.sql.catalog.images import search_filters, search_indexed
from glance_plugins.sql.catalog.images.read import all_images, images_from_rows, should_aggregate
from glance_plugins.sql.catalog.images.search_filters import Condition, QueryTemplate
from glance_plugins.sql.connection.expressions import live, ordered

CACHED_TEMPLATES = 128
# Planners make a join of each EXISTS, and PostgreSQL takes minutes to order 200.
_JOINED_DETAILS = 3


def search(connection: Connection, query: ImageQuery, viewer: Viewer, after: Image | None) -> list[Image]:
    template, values = search_filters.split(connection.dialect.name, query, viewer, after)
    # No index finds a text within names. Scanning one in order is fast if many match, and otherwise several times
    # slower than reading the whole table. So it is tried only up to a horizon.
    if template.searches_names and search_indexed.can_scan_indexes(near := template._replace(has_horizon=True)):
        values["horizon"] = connection.scalar(_horizon(near), values)
        if values["horizon"] is not None and len(found := _page(connection, near, values, query.limit)) == query.limit:
            return found
    return _page(connection, template, values, query.limit)


def _page(connection: Connection, template: QueryTemplate, values: dict[str, object], limit: int) -> list[Image]:
    cutoff = None
    if search_indexed.may_have_cutoff(template):
        cutoff = connection.scalar(_cutoff(template), values | {"last": limit - 1})
    statement = _images(template, cutoff is not None, should_aggregate(connection, limit))
    return images_from_rows(connection, connection.execute(statement, values | {"cutoff": cutoff}).all())


@lru_cache(CACHED_TEMPLATES)
def _horizon(template: QueryTemplate) -> Select[Any]:
    return search_indexed.horizon(template)


@lru_cache(CACHED_TEMPLATES)
def _cutoff(template: QueryTemplate) -> Select[Any]:
    return search_indexed.cutoff(template)


@lru_cache(CACHED_TEMPLATES)
def _images(template: QueryTemplate, has_cutoff: bool, aggregated: bool) -> Select[Any]:
    """Build the statement for a page of images."""
    # The page is chosen first, so that only its images have their details aggregated.
    page = (
        search_indexed.indexed_page(template, has_cutoff=has_cutoff)
        if search_indexed.can_scan_indexes(template)
        else _sorted_page(template)
    )
    order = ordered([(page.c[name], direction) for name, direction in template.order])
    found = all_images(aggregated=aggregated).join_from(page, images, images.c.id == page.c.id)
    return found.order_by(*order)


def _sorted_page(template: QueryTemplate) -> Subquery:
    """Select a page's sort keys by sorting every match. This works for any order."""
    keys, details = search_filters.sort_keys(template), search_filters.required_details(template)
    return (
        select(*(key.label(name) for (key, _), (name, _) in zip(keys, template.order, strict=True)))
        .where(*search_filters.row_conditions(template), live(images), _listed(template))
        .where(
            *(rows.exists() for rows in details[:_JOINED_DETAILS]),
            *map(search_filters.exists_per_row, details[_JOINED_DETAILS:]),
        )
        .order_by(*ordered(keys))
        .limit(search_filters.LIMIT)
        .subquery()
    )


def _listed(template: QueryTemplate) -> Condition:
    """Match the images that the viewer may see, among those of the visibility asked for."""
    visibility, asked = images.c.visibility, search_filters.asked_visibility(template)
    if template.is_admin:
        return asked
    open_to_viewer = and_(
        visibility != "private", or_(visibility != "shared", search_filters.membership(template).exists())
    )
    return and_(asked, or_(search_filters.OWNED, open_to_viewer))
