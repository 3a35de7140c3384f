"""Listing images: filters, pages and markers."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, islice
from typing import Any

from glance_core.errors import Invalid, quoted
from glance_core.model import values
from glance_core.model.image import Image, ImageId, Visibility, id_of_image
from glance_core.model.member import MemberStatus
from glance_core.model.query import (
    SORT_KEYS,
    Filter,
    ImageQuery,
    Page,
    Sort,
    checked_filter,
    search_terms,
    total_order,
)
from glance_core.work.call import Call


def page_of_images(
    call: Call, filters: Iterable[Filter], marker: ImageId | None, query: Mapping[str, Any]
) -> Page[Image]:
    checked = _checked_query(call, filters, **query)
    return _page_after(call, checked, _begin(call, marker))


def list_images(
    call: Call, filters: Iterable[Filter], marker: ImageId | None, query: Mapping[str, Any]
) -> Iterator[Image]:
    limit = None if query.get("limit") is None else values.count("limit", query["limit"])
    checked = _checked_query(
        call, filters, **{**query, "limit": call.settings.api_limit_max if limit is None else limit}
    )

    def images(after: Image | None) -> Iterator[Image]:
        while True:
            page = _page_after(call, checked, after)
            yield from page
            if page.next_marker is None:
                return
            after = page[-1]

    return islice(images(_begin(call, marker)), limit)


def _checked_query(
    call: Call,
    filters: Iterable[Filter],
    /,
    *,
    tags: Iterable[str] = (),
    properties: Mapping[str, str] | None = None,
    visibility: str | None = None,
    member_status: str = "accepted",
    sort: Sort = (),
    limit: int | None = None,
    **equal: object,
) -> ImageQuery:
    conditions = [*filters, *(Filter(name, "eq", value) for name, value in equal.items())]
    if all(condition.field != "os_hidden" for condition in conditions):
        conditions.append(Filter("os_hidden", "eq", False))
    if visibility is not None:
        values.one_of("visibility", visibility, [*Visibility, "all"])
    wanted = dict(properties or {})
    return ImageQuery(
        filters=[checked_filter(condition) for condition in conditions],
        tags=search_terms("tags", tags),
        properties=list(zip(wanted, search_terms("properties", wanted.values()), strict=True)),
        visibility=visibility,
        member_status=values.one_of("member_status", member_status, [*MemberStatus, "all"]),
        order=total_order(sort, SORT_KEYS),
        limit=call.page_size(limit),
    )


def _begin(call: Call, marker: ImageId | None) -> Image | None:
    """Check that the caller may list, and return the image after which the listing starts."""
    call.access.require("get_images", {"project_id": call.caller.project_id})
    if marker is None:
        return None
    image = call.repository.images.get(marker := id_of_image(marker), or_deleted=call.access.viewer.is_admin)
    if image is None or not call.access.can_see(image):
        raise Invalid(f"The marker {quoted(marker)} is not the id of an image.")
    return image


def _page_after(call: Call, query: ImageQuery, after: Image | None) -> Page[Image]:
    access = call.access
    # A filter on a protected property would tell its value.
    if query.limit == 0 or not all(access.may_use_property(name, "read") for name, _ in query.properties):
        return Page([], None)
    while True:
        found = call.repository.images.find(query, access.viewer, after=after)
        allowed = list(compress(found, access.decide("get_image", [access.target(image) for image in found])))
        is_full = len(found) == query.limit
        if allowed or not is_full:
            return Page(access.shown(allowed), allowed[-1].id if is_full else None)
        # Policy hides this whole page. Clients stop at an empty one, and its ids must not be told.
        after = found[-1]
