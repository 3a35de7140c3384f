"""The page of a listing in order of creation, at a cost that does not grow with the catalog.

What a member sees is the union of three sets: the public images, its own, and those shared with it. The first two are
scanned in order along an index, each no further than a page. The third has no index in that order. It is found from the
viewer's memberships, unless those are many and a full page of public images shows how far back the page can reach. Then
the shared images up to that time, the `cutoff`, are scanned, and each is checked for a membership.
"""

from typing import Any

from sqlalchemy import Select, Subquery, bindparam, false, literal_column, select, true, union

from glance_plugins.sql.baseline import image_members, images
from glance_plugins.sql.catalog.images.search_filters import (
    LIMIT,
    OWNED,
    PROJECT,
    Condition,
    QueryTemplate,
    after_marker,
    asked_visibility,
    exists_per_row,
    membership,
    of_viewer,
    required_details,
    row_conditions,
    sort_keys,
)
from glance_plugins.sql.connection.expressions import ordered

MANY_MEMBERSHIPS = 250
MANY_UNDER_A_FILTER = 1000  # a tag or a property moves the cutoff back, and the scan up to it costs more
HORIZON = 1000  # images

_ORDERS = {(("created_at", direction), ("id", direction)) for direction in ("asc", "desc")}
_SELECTIVE = {"id", "name", "owner", "checksum", "os_hash_value"}  # their own indexes lead to fewer rows
_MAX_DETAILS = 8
_BY_TIME, _BY_VISIBILITY, _BY_OWNER = (f"ix_glance_core_images_{name}" for name in ("listed", "visibility", "owner"))
_CUTOFF = bindparam("cutoff", type_=images.c.created_at.type)


def can_scan_indexes(template: QueryTemplate) -> bool:
    fields = {field for field, op in template.tests if op != "contains"}
    is_simple = fields.isdisjoint(_SELECTIVE) and template.tags + template.properties <= _MAX_DETAILS
    return template.order in _ORDERS and "os_hidden" in fields and is_simple and not template.reads_whole_table


def may_have_cutoff(template: QueryTemplate) -> bool:
    return can_scan_indexes(template) and not template.is_admin and template.visibility in (None, "all")


def cutoff(template: QueryTemplate) -> Select[Any]:
    """Select the creation time of the last image in a full page of public ones.

    It gives NULL if there is no full page, and no row if the viewer has too few memberships to need a cutoff.
    """
    memberships = select(image_members.c.member).where(image_members.c.member == PROJECT)
    many = MANY_UNDER_A_FILTER if template.tags or template.properties else MANY_MEMBERSHIPS
    has_many = exists_per_row(memberships.offset(literal_column(str(many))))
    public = _index_scan(template, _BY_VISIBILITY, images.c.visibility == "public")
    times = public.with_only_columns(images.c.created_at)
    return select(times.limit(literal_column("1")).offset(bindparam("last")).scalar_subquery()).where(has_many)


def horizon(template: QueryTemplate) -> Select[Any]:
    """Select the creation time of the image that is HORIZON places on, whoever may see it. There may be none."""
    return (
        select(images.c.created_at)
        .where(*_listable(template), *after_marker(template))
        .with_hint(images, f"FORCE INDEX ({_BY_TIME})", "mysql")
        .order_by(*ordered(sort_keys(template)))
        .limit(literal_column("1"))
        .offset(literal_column(str(HORIZON)))
    )


def indexed_page(template: QueryTemplate, *, has_cutoff: bool) -> Subquery:
    """Select a page's sort keys by scanning indexes."""
    if template.is_admin and template.visibility in (None, "all"):
        return _index_scan(template, _BY_TIME, _unindexed(asked_visibility(template))).subquery()
    if template.is_admin or template.visibility in ("public", "community"):
        return _index_scan(template, _BY_VISIBILITY, asked_visibility(template)).subquery()

    created_at, direction = sort_keys(template)[0]
    near = [created_at >= _CUTOFF if direction == "desc" else created_at <= _CUTOFF] if has_cutoff else []
    open_to_all = {None: ["public"], "all": ["public", "community"]}.get(template.visibility, [])
    parts = [_index_scan(template, _BY_VISIBILITY, images.c.visibility == each, *near) for each in open_to_all]
    parts.append(_index_scan(template, _BY_OWNER, OWNED, _unindexed(asked_visibility(template)), *near))
    if has_cutoff:
        is_member = exists_per_row(membership(template))
        parts.append(_index_scan(template, _BY_VISIBILITY, images.c.visibility == "shared", is_member, *near))
    elif template.visibility != "private":
        parts.append(_from_memberships(template))
    found = union(*(select(part.subquery()) for part in parts)).subquery()
    return (
        select(found)
        .order_by(*ordered([(found.c[name], direction) for name, _ in template.order]))
        .limit(LIMIT)
        .subquery()
    )


def _index_scan(template: QueryTemplate, index: str, *conditions: Condition) -> Select[Any]:
    return (
        _matching(template, *_listable(template), *conditions)
        .with_hint(images, f"FORCE INDEX ({index})", "mysql")
        .order_by(*ordered(sort_keys(template)))
        .limit(LIMIT)
    )


def _listable(template: QueryTemplate) -> list[Condition]:
    """Return the conditions on the columns that precede the time in each index."""
    hidden = true() if ("os_hidden", "true") in template.tests else false()
    return [images.c.deleted == false(), images.c.os_hidden == hidden]


def _from_memberships(template: QueryTemplate) -> Select[Any]:
    shared = select(image_members.c.image_id).where(
        *of_viewer(template), _unindexed(image_members.c.deleted == false())
    )
    is_listable = _unindexed((images.c.visibility == "shared") & (images.c.deleted == false()))
    return _matching(template, images.c.id.in_(shared), is_listable).with_hint(images, "FORCE INDEX (PRIMARY)", "mysql")


def _matching(template: QueryTemplate, *conditions: Condition) -> Select[Any]:
    details = map(exists_per_row, required_details(template))
    return select(images.c.created_at, images.c.id).where(*conditions, *row_conditions(template), *details)


def _unindexed(condition: Condition) -> Condition:
    """Return the same condition in a form for which no planner chooses another index."""
    return condition.self_group().is_(true())
