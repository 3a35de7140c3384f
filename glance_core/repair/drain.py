"""Moving every image out of one store and into another."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, Invalid, NotFound, StoreUnavailable
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location
from glance_core.model.lease import Work
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, ended
from glance_core.repair import copies
from glance_core.repair.inventory import Holdings
from glance_core.repair.orphans import Strays, settled


@dataclass(frozen=True, kw_only=True)
class Moved:
    """A copy that has left the record. Its data stays until `due`, for downloads that have just read the record."""

    finding: StoreFinding
    image: Image
    old: Location
    new: Location
    due: float


class StoreDrain(Strays):
    def run(self, source: str, target: str) -> Iterator[StoreFinding]:
        self._check_pair(source, target)
        self._recover()
        waiting: deque[Moved] = deque()
        stayed: set[str] = set()
        try:
            for image_id in self._image_ids_in(source):
                if finding := self._move(image_id, source, target, waiting):
                    if finding.outcome is Outcome.LEFT:
                        stayed.add(image_id)
                    yield finding
                while waiting and waiting[0].due <= time.monotonic():
                    yield self._drop_source(waiting.popleft())
            while waiting:
                yield self._drop_source(waiting.popleft())
        except (KeyboardInterrupt, GeneratorExit):
            while waiting:
                self._drop_source(waiting.popleft())
            raise
        yield from self._sweep(source, target)
        yield from self._remaining(source, stayed)

    def _check_pair(self, source: str, target: str) -> None:
        stores = self._parts.stores
        if not stores.are_named:
            raise Invalid("Draining needs stores with ids: set enabled_backends.")
        stores.named(source)
        stores.writable(target)
        if source == target:
            raise Invalid("A store cannot be drained into itself.")
        for store_id in (source, target):
            driver = stores.named(store_id).driver
            if isinstance(driver, ports.Listable) and (reason := self._why_down(store_id, driver)):
                raise StoreUnavailable(f"Store {store_id}: {reason}")

    def _move(self, image_id: str, source: str, target: str, waiting: deque[Moved]) -> StoreFinding | None:
        """Add what has moved to `waiting`. Return a finding if something has not."""
        finding = StoreFinding(kind=Kind.MOVE, store=source, image_id=image_id, detail=f"To {target}.")
        self._outwait_copier(image_id)
        while (image := self._parts.images.get(image_id)) and (held := self._held_in(image, source)):
            try:
                if image.status not in lifecycle.WITH_DATA or self._is_busy(image):
                    raise Conflict("Work on the image is in flight; drain again when it has ended.")
                if self._dry_run:
                    return ended(replace(finding, size=image.size), Outcome.PLANNED, "It would be moved.")
                sources = [*held, *(each for each in image.locations if each not in held)]
                new = self._place(self._with_hash(image, held[0], target), sources, target, replaced=held[0])
            except GlanceError as error:
                return ended(finding, Outcome.LEFT, f"It stays. {error}") if self._parts.images.get(image_id) else None
            due = time.monotonic() + copies.SETTLE_SECONDS
            waiting.append(Moved(finding=replace(finding, size=image.size), image=image, old=held[0], new=new, due=due))
        return None

    def _outwait_copier(self, image_id: str) -> None:
        """If the drain before this one was killed, its lease runs out meanwhile."""
        of_image, began = self._parts.repository.leases.of_image, time.monotonic()
        while not self._dry_run and any(
            each.work is Work.COPY and time.monotonic() - began < each.seconds + 2 for each in of_image(image_id)
        ):
            time.sleep(0.25)
            self._recover()

    def _held_in(self, image: Image, store_id: str) -> list[Location]:
        return [each for each in image.locations if self._parts.stores.id_of(each) == store_id]

    def _with_hash(self, image: Image, location: Location, target: str) -> Image:
        """An image that has no hash is judged by this copy's. The record stays as it is."""
        if copies.recorded_hash(image):
            return image
        image = replace(image, os_hash_algo="sha512", os_hash_value=self._digest(location, "sha512"))
        for each in self._held_in(image, target):
            if (fault := self._fault(image, each, verify=True)) and fault.kind is Kind.WRONG_HASH:
                raise Conflict("The two copies differ, and the image has no hash to tell the good one by.")
        return image

    def _drop_source(self, moved: Moved) -> StoreFinding:
        time.sleep(max(moved.due - time.monotonic(), 0))
        finding, image = moved.finding, moved.image
        try:
            if not isinstance(self._parts.stores.holder(moved.old).driver, ports.WritableStore):
                return ended(finding, Outcome.DONE, "It was moved. The old data stays in its read-only store.")
            if (fault := self._fault(image, moved.new, verify=False)) and self._restored(moved):
                return ended(finding, Outcome.LEFT, f"It stays, for the new copy failed. {fault.detail}")
            if users := self._references.users(moved.old, image.id):
                return ended(finding, Outcome.DONE, f"It was moved. Image {min(users)} still points at the old data.")
            self._delete_data(moved.old)
        except GlanceError as error:
            return ended(finding, Outcome.LEFT, f"It was moved, but the old data stays. {error}")
        return ended(finding, Outcome.DONE, "It was moved.")

    def _restored(self, moved: Moved) -> bool:
        try:
            self._change(moved.image, partial(_with_location, location=moved.old))
        except NotFound:
            return False
        return True

    def _sweep(self, source: str, target: str) -> Iterator[StoreFinding]:
        """Remove the old data of the images that a killed drain had moved."""
        stores = self._parts.stores
        if not isinstance(driver := stores.named(source).driver, ports.Listable):
            return

        def moved_away() -> Iterator[tuple[ports.Entry, str, Location]]:
            for entry in self._unaccounted(source, driver):
                image = self._parts.images.get(entry.image_id) if entry.image_id else None
                if image and entry.location and self._held_in(image, target):
                    yield entry, image.id, entry.location

        for batch in settled(moved_away()):
            for entry, image_id, location in batch:
                yield from self._stray_data(source, entry, image_id, location, remove=True)

    def _remaining(self, source: str, stayed: set[str]) -> Iterator[StoreFinding]:
        """What else keeps the store from being taken away."""
        for _, image_id, location, *_ in Holdings(self._parts).possibly_in(source):
            if ":" not in location.url and location.store is None:
                detail = "Its location cannot be read: metadata_encryption_key is missing or wrong."
                yield StoreFinding(kind=Kind.UNREACHABLE, image_id=image_id, detail=detail)
            elif self._parts.stores.id_of(location) != source or image_id in stayed:
                continue
            elif self._parts.images.get(image_id) is None:
                detail = "The image is deleted, and its data waits for the scrubber."
                yield StoreFinding(kind=Kind.PENDING_DELETE, store=source, image_id=image_id, detail=detail)
            elif not self._dry_run:
                detail = "The store has got this copy meanwhile; drain again."
                yield StoreFinding(kind=Kind.MOVE, store=source, image_id=image_id, detail=detail)


def _with_location(image: Image, location: Location) -> Image:
    return image if location in image.locations else replace(image, locations=(location, *image.locations))
