"""The statement behind a listing: visibility, filters, order and paging, all in SQL."""

import operator
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, and_, exists, false, func, literal, or_, true

from glance_core import Filter, Image, Status
from glance_core.ports.repository import ImageQuery, Viewer, shown_time_bounds
from glance_plugins.sql.baseline import image_members, image_properties, image_tags, images
from glance_plugins.sql.expressions import equals, following, is_exactly, live, ordered
from glance_plugins.sql.image_reads import ALL_IMAGES

Condition = ColumnElement[bool]

_COMPARISONS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
# Databases disagree on where NULL sorts, and it compares with nothing. These stand in for it.
_IN_PLACE_OF_NULL: dict[str, object] = {"name": "", "disk_format": "", "container_format": "", "size": -1}
_UPDATED_AT = func.coalesce(images.c.updated_at, images.c.created_at)
# Planners make a join of each bare EXISTS, and PostgreSQL takes minutes to order 200. IS TRUE keeps it a test.
_JOINED_PROBES = 3
_LISTABLE = ALL_IMAGES.where(live(images), images.c.status != str(Status.KILLED))


def search(query: ImageQuery, viewer: Viewer, after: Image | None) -> Select[Any]:
    conditions = [_listed_for(viewer, query), *map(_condition, query.filters)]
    probes = [_has(image_tags, equals(image_tags.c.value, tag)) for tag in query.tags]
    # The exact name, or another spelling would get past the protection of a property and tell its value.
    probes += [
        _has(image_properties, is_exactly(image_properties.c.name, name), equals(image_properties.c.value, value))
        for name, value in query.properties
    ]
    conditions += [*probes[:_JOINED_PROBES], *(probe.is_(true()) for probe in probes[_JOINED_PROBES:])]
    keys = [(_sort_key(name), direction) for name, direction in query.order]
    if after is not None:
        conditions.append(following(keys, [_sort_value(after, name) for name, _ in query.order]))
    return _LISTABLE.where(*conditions).order_by(*ordered(keys)).limit(query.limit)


def _has(table: Any, *conditions: Condition) -> Condition:
    return exists().where(table.c.image_id == images.c.id, live(table), *conditions)


def _listed_for(viewer: Viewer, query: ImageQuery) -> Condition:
    """The SQL form of the model's `is_listed`."""
    visibility, project = images.c.visibility, viewer.project_id
    owned = false() if project is None else is_exactly(images.c.owner, project)
    if query.visibility is None:
        asked = or_(owned, visibility != "community")
    else:
        asked = true() if query.visibility == "all" else visibility == str(query.visibility)
    if viewer.is_admin:
        return asked
    membership = [false() if project is None else equals(image_members.c.member, project)]
    if query.member_status != "all":
        membership.append(image_members.c.status == str(query.member_status))
    # With `=`, SQLite gathers and sorts all visible rows, where it can walk created_at and stop at a full page.
    open_to_viewer = and_(visibility != "private", or_(visibility != "shared", _has(image_members, *membership)))
    return and_(asked, or_(owned, open_to_viewer))


def _condition(condition: Filter) -> Condition:
    column = _UPDATED_AT if condition.field == "updated_at" else images.c[condition.field]
    value = condition.value
    if isinstance(value, list):
        return equals(column, *value)
    if isinstance(value, bool):
        return column.is_(true()) if value else column.is_not(true())
    if isinstance(value, datetime):
        start, end = shown_time_bounds(value)
        return {
            "eq": and_(column >= start, column < end),
            "neq": or_(column < start, column >= end),
            "gt": column >= end,
            "gte": column >= start,
            "lt": column < start,
            "lte": column < end,
        }[condition.op]
    compared: Condition = _COMPARISONS[condition.op](column, literal(value, BigInteger))
    return compared


def _sort_key(name: str) -> ColumnElement[Any]:
    if name in _IN_PLACE_OF_NULL:
        return func.coalesce(images.c[name], _IN_PLACE_OF_NULL[name])
    return _UPDATED_AT if name == "updated_at" else images.c[name]


def _sort_value(image: Image, name: str) -> object:
    value = getattr(image, name)
    return _IN_PLACE_OF_NULL[name] if value is None else str(value) if name == "status" else value
