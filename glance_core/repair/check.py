"""Comparing the catalog with the stores, and mending what differs."""

from collections.abc import Iterator

from glance_core import ports
from glance_core.errors import Conflict, GlanceError
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, ended
from glance_core.repair.copies import recorded_hash
from glance_core.repair.orphans import Strays, settled


class StoreCheck(Strays):
    def run(self, only: str | None, *, verify: bool, repair: bool) -> Iterator[StoreFinding]:
        if repair:
            self._recover()
        stores = self._parts.stores
        backends = stores.backends if only is None else {only: stores.named(only)}
        listable = {name: each.driver for name, each in backends.items() if isinstance(each.driver, ports.Listable)}
        down: set[str | None] = set()
        for store_id, driver in listable.items():
            if reason := self._why_down(store_id, driver):
                down.add(store_id)
                yield StoreFinding(kind=Kind.UNREACHABLE, store=store_id, detail=reason)

        for batch in settled(self._suspects(only, down, verify=verify)):
            for image_id, location in batch:
                yield from self._confirmed(image_id, location, verify=verify, repair=repair)
        for store_id, driver in listable.items():
            if store_id not in down:
                yield from self._strays(store_id, driver, remove=repair)

    def _suspects(
        self, only: str | None, down: set[str | None], *, verify: bool
    ) -> Iterator[tuple[str, Location | None]]:
        """Copies that look wrong, and, with no location, images that have no copy."""
        for image_id in self._image_ids() if only is None else self._image_ids_in(only):
            image = self._parts.images.get(image_id)
            if image is None or image.status not in lifecycle.WITH_DATA:
                continue
            if not image.locations:
                yield image.id, None
            for location in image.locations:
                store_id = self._parts.stores.id_of(location)
                if only in (None, store_id) and store_id not in down and self._fault(image, location, verify=verify):
                    yield image.id, location

    def _confirmed(
        self, image_id: str, location: Location | None, *, verify: bool, repair: bool
    ) -> Iterator[StoreFinding]:
        image = self._parts.images.get(image_id)
        if image is None or image.status not in lifecycle.WITH_DATA:
            return
        if self._is_busy(image):
            yield _busy(image)
        elif location is None:
            if not image.locations:
                yield StoreFinding(kind=Kind.MISSING, image_id=image.id, detail="The image has no location.")
        elif location in image.locations and (fault := self._fault(image, location, verify=verify)):
            if self._is_busy(image) or location not in self._present_locations(image):
                return
            yield self._repaired(fault, image, location) if repair and fault.kind is not Kind.UNREACHABLE else fault

    def _present_locations(self, image: Image) -> tuple[Location, ...]:
        current = self._parts.images.get(image.id)
        return current.locations if current else ()

    def _repaired(self, fault: StoreFinding, image: Image, bad: Location) -> StoreFinding:
        stores = self._parts.stores
        try:
            stores.writable(store_id := stores.holder(bad).info.id)
            if recorded_hash(image) is None:
                raise Conflict("The image has no hash to tell a good copy by.")
            if not (others := [each for each in image.locations if each != bad]):
                raise Conflict("There is no other copy.")
            if self._dry_run:
                self._good_copy(image, others)
                return ended(fault, Outcome.PLANNED, "It would be replaced from a good copy.")
            self._place(image, others, store_id, replaced=bad)
        except GlanceError as error:
            return ended(fault, Outcome.LEFT, error)
        return ended(fault, Outcome.DONE, "It was replaced from a good copy.")


def _busy(image: Image) -> StoreFinding:
    detail = "Work on the image is in flight, so it was not judged."
    return StoreFinding(kind=Kind.BUSY, outcome=Outcome.SKIPPED, image_id=image.id, detail=detail)
