"""The page of a listing in order of creation, at a cost that does not grow with the catalog.

What a member sees is the union of three sets: the public images, its own, and those shared with it. The first two are
walked in order along an index, each no further than a page. The third has no index in that order. It is found from the
viewer's memberships, unless those are many and a full page of public images shows how far back the page can reach.
Then the shared images up to that `horizon` are walked, and asked one by one.
"""

from typing import Any

from sqlalchemy import Select, Subquery, bindparam, false, literal_column, select, true, union

from glance_plugins.sql.baseline import image_members, images
from glance_plugins.sql.catalog.images.search_filters import (
    LIMIT,
    OWNED,
    PROJECT,
    Condition,
    Shape,
    asked_visibility,
    membership,
    of_viewer,
    probed,
    required_details,
    row_conditions,
    sort_keys,
)
from glance_plugins.sql.connection.expressions import ordered

MANY_MEMBERSHIPS = 250
MANY_UNDER_A_FILTER = 1000  # a tag or a property moves the horizon back, and the walk to it costs more

_ORDERS = {(("created_at", way), ("id", way)) for way in ("asc", "desc")}
_SELECTIVE = {"id", "name", "owner", "checksum", "os_hash_value"}  # their own indexes lead to fewer rows
_MAX_DETAILS = 8
_BY_TIME, _BY_VISIBILITY, _BY_OWNER = (f"ix_glance_core_images_{name}" for name in ("listed", "visibility", "owner"))
_HORIZON = bindparam("horizon", type_=images.c.created_at.type)


def can_walk(shape: Shape) -> bool:
    fields = {field for field, _ in shape.tests}
    is_simple = fields.isdisjoint(_SELECTIVE) and shape.tags + shape.properties <= _MAX_DETAILS
    return shape.order in _ORDERS and "os_hidden" in fields and is_simple


def may_have_horizon(shape: Shape) -> bool:
    return can_walk(shape) and not shape.is_admin and shape.visibility in (None, "all")


def horizon(shape: Shape) -> Select[Any]:
    """The time of the last image in a full page of public ones. No row if there is none, or if it is of no use."""
    memberships = select(image_members.c.member).where(image_members.c.member == PROJECT)
    many = MANY_UNDER_A_FILTER if shape.tags or shape.properties else MANY_MEMBERSHIPS
    has_many = probed(memberships.offset(literal_column(str(many))))
    public = _walk(shape, _BY_VISIBILITY, images.c.visibility == "public").with_only_columns(images.c.created_at)
    return select(public.limit(literal_column("1")).offset(bindparam("last")).scalar_subquery()).where(has_many)


def walked_page(shape: Shape, *, has_horizon: bool) -> Subquery:
    """The page's sort keys."""
    if shape.is_admin and shape.visibility in (None, "all"):
        return _walk(shape, _BY_TIME, _unindexed(asked_visibility(shape))).subquery()
    if shape.is_admin or shape.visibility in ("public", "community"):
        return _walk(shape, _BY_VISIBILITY, asked_visibility(shape)).subquery()

    created_at, way = sort_keys(shape)[0]
    near = [created_at >= _HORIZON if way == "desc" else created_at <= _HORIZON] if has_horizon else []
    open_to_all = {None: ["public"], "all": ["public", "community"]}.get(shape.visibility, [])
    parts = [_walk(shape, _BY_VISIBILITY, images.c.visibility == each, *near) for each in open_to_all]
    parts.append(_walk(shape, _BY_OWNER, OWNED, _unindexed(asked_visibility(shape)), *near))
    if has_horizon:
        parts.append(_walk(shape, _BY_VISIBILITY, images.c.visibility == "shared", probed(membership(shape)), *near))
    elif shape.visibility != "private":
        parts.append(_from_memberships(shape))
    found = union(*(select(part.subquery()) for part in parts)).subquery()
    return select(found).order_by(*ordered([(found.c[name], way) for name, _ in shape.order])).limit(LIMIT).subquery()


def _walk(shape: Shape, index: str, *conditions: Condition) -> Select[Any]:
    hidden = true() if ("os_hidden", "true") in shape.tests else false()
    return (
        _matching(shape, images.c.deleted == false(), images.c.os_hidden == hidden, *conditions)
        .with_hint(images, f"FORCE INDEX ({index})", "mysql")
        .order_by(*ordered(sort_keys(shape)))
        .limit(LIMIT)
    )


def _from_memberships(shape: Shape) -> Select[Any]:
    shared = select(image_members.c.image_id).where(*of_viewer(shape), _unindexed(image_members.c.deleted == false()))
    is_listable = _unindexed((images.c.visibility == "shared") & (images.c.deleted == false()))
    return _matching(shape, images.c.id.in_(shared), is_listable).with_hint(images, "FORCE INDEX (PRIMARY)", "mysql")


def _matching(shape: Shape, *conditions: Condition) -> Select[Any]:
    details = map(probed, required_details(shape))
    return select(images.c.created_at, images.c.id).where(*conditions, *row_conditions(shape), *details)


def _unindexed(condition: Condition) -> Condition:
    """The same test, in a form that tempts no planner into another index."""
    return condition.self_group().is_(true())
