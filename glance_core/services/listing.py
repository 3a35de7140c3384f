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
from glance_core.services.base import Service


class Listing(Service):
    def page(
        self,
        *filters: Filter,
        tags: Iterable[str] = (),
        properties: Mapping[str, str] | None = None,
        visibility: str | None = None,
        member_status: str = "accepted",
        sort: Order = (),
        marker: str | None = None,
        limit: int | None = None,
        **equal: object,
    ) -> Page[Image]:
        """Return one page of the images that meet every condition, newest first unless `sort` says otherwise.

        `name="x"` is short for `Filter("name", "eq", "x")`. Hidden images need `os_hidden=True`, and other
        projects' community images a `visibility` of "community" or "all".
        """
        conditions = [*filters, *(Filter(name, "eq", value) for name, value in equal.items())]
        if all(condition.field != "os_hidden" for condition in conditions):
            conditions.append(Filter("os_hidden", "eq", False))
        if visibility is not None:
            values.one_of("visibility", visibility, [*Visibility, "all"])
        wanted = dict(properties or {})
        query = ImageQuery(
            filters=[checked_filter(condition) for condition in conditions],
            tags=search_terms("tags", tags),
            properties=list(zip(wanted, search_terms("properties", wanted.values()), strict=True)),
            visibility=visibility,
            member_status=values.one_of("member_status", member_status, [*MemberStatus, "all"]),
            order=total_order(sort, SORT_KEYS),
            limit=self._page_size(limit),
        )

        self._access.require("get_images", {"project_id": self._caller.project_id})
        after = None if marker is None else self._marked(marker)
        if query.limit == 0 or not all(self._access.may_use_property(name, "read") for name in wanted):
            return Page([], None)
        while True:
            found = self._parts.repository.images.find(query, self._access.viewer, after=after)
            verdicts = self._access.decide("get_image", [self._access.target(image) for image in found])
            allowed = list(compress(found, verdicts))
            is_full = len(found) == query.limit
            if allowed or not is_full:
                return Page(self._access.shown(allowed), allowed[-1].id if is_full else None)
            # Policy hides this whole page. Clients stop at an empty one, and its ids must not be told.
            after = found[-1]

    def list(self, *filters: Filter, **query: Any) -> Iterator[Image]:
        """Iterate over every page. The arguments are those of `page`; `limit` is the size of each."""
        query.setdefault("limit", self._parts.settings.max_page_size)
        query["tags"] = search_terms("tags", query.get("tags", ()))

        def from_page(page: Page[Image]) -> Iterator[Image]:
            yield from page.items
            while page.next_marker is not None:
                query["marker"] = page.next_marker
                page = self.page(*filters, **query)
                yield from page.items

        return from_page(self.page(*filters, **query))

    def _marked(self, marker: str) -> Image:
        # A deleted image still marks its place, so that a client can delete as it pages.
        image = self._parts.repository.images.get(marker, or_deleted=True)
        if image is None or not self._access.can_see(image):
            raise Invalid(f"The marker {values.quoted(marker)} is not the id of an image.")
        return image
