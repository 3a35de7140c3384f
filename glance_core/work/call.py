"""What every family of use cases works with."""

from collections.abc import Callable

from glance_core.errors import LimitExceeded
from glance_core.model import values
from glance_core.model.image import Image
from glance_core.ports import Event
from glance_core.runtime.assembly import Parts
from glance_core.work.access import Access


class Service:
    def __init__(self, parts: Parts, access: Access) -> None:
        self._parts, self._access = parts, access
        self._caller = access.caller

    def _announce(self, name: str, subject: object, *, error: str | None = None, **details: object) -> None:
        event = Event(name=name, caller=self._caller, subject=subject, details=details, error=error)
        self._parts.hooks.announce(event)

    def _change(self, image: Image, change: Callable[[Image], Image]) -> Image:
        changed = self._parts.images.update(image.id, change)
        self._announce("image.update", changed)
        return changed

    def _shown(self, image: Image) -> Image:
        return self._access.shown([image])[0]

    def _page_size(self, limit: int | None) -> int:
        settings = self._parts.settings
        asked = settings.default_page_size if limit is None else values.count("limit", limit)
        return min(asked, settings.max_page_size)


def check_quota(what: str, attempted: int, maximum: int) -> None:
    if 0 <= maximum < attempted:
        raise LimitExceeded(f"Too many image {what}. Attempted: {attempted}, Maximum: {maximum}")
