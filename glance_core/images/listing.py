"""Listing images."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from typing import Any

from glance_core.errors import Invalid
from glance_core.model import values
from glance_core.model.image import Image, Visibility
from glance_core.model.member import MemberStatus
from glance_core.model.query import (
    SORT_KEYS,
    Filter,
    ImageQuery,
    Order,
    Page,
    checked_filter,
    search_terms,
    total_order,
)
from glance_core.work.call import Service


class Listing(Service):
    def page(self, *filters: Filter, marker: str | None = None, **query: Any) -> Page[Image]:
        """Return one page of the images that meet every condition.

        - A field's name asks for that value: `name="x"` is short for `Filter("name", "eq", "x")`. Hidden
          images are listed only with `os_hidden=True`.
        - `tags` and `properties` must all be present.
        - `visibility` may also be "all". Without it, other projects' community images are left out.
        - `member_status` is that of the images shared with the caller: "accepted", or another, or "all".
        - `sort` takes pairs such as `("name", "asc")`; the default is newest first.
        - `limit` is the size of the page, up to the option api_limit_max.
        """
        checked = self._query(filters, **query)
        return self._page_after(checked, self._begin(marker))

    def list(self, *filters: Filter, marker: str | None = None, **query: Any) -> Iterator[Image]:
        """Iterate over every page. The arguments are those of `page`. Images may be deleted on the way."""
        query.setdefault("limit", self._parts.settings.max_page_size)
        checked = self._query(filters, **query)

        def images(after: Image | None) -> Iterator[Image]:
            while True:
                page = self._page_after(checked, after)
                yield from page.items
                if page.next_marker is None:
                    return
                after = page.items[-1]

        return images(self._begin(marker))

    def _query(
        self,
        filters: Iterable[Filter],
        /,
        *,
        tags: Iterable[str] = (),
        properties: Mapping[str, str] | None = None,
        visibility: str | None = None,
        member_status: str = "accepted",
        sort: Order = (),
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
            limit=self._page_size(limit),
        )

    def _begin(self, marker: str | None) -> Image | None:
        """Check that the caller may list, and return the image after which the listing starts."""
        self._access.require("get_images", {"project_id": self._caller.project_id})
        if marker is None:
            return None
        image = self._parts.images.get(marker, or_deleted=self._access.viewer.is_admin)
        if image is None or not self._access.can_see(image):
            raise Invalid(f"The marker {values.quoted(marker)} is not the id of an image.")
        return image

    def _page_after(self, query: ImageQuery, after: Image | None) -> Page[Image]:
        # A filter on a protected property would tell its value.
        if query.limit == 0 or not all(self._access.may_use_property(name, "read") for name, _ in query.properties):
            return Page([], None)
        while True:
            found = self._parts.images.find(query, self._access.viewer, after=after)
            verdicts = self._access.decide("get_image", [self._access.target(image) for image in found])
            allowed = list(compress(found, verdicts))
            is_full = len(found) == query.limit
            if allowed or not is_full:
                return Page(self._access.shown(allowed), allowed[-1].id if is_full else None)
            # Policy hides this whole page. Clients stop at an empty one, and its ids must not be told.
            after = found[-1]
