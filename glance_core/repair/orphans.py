"""What a store holds and no record accounts for."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from glance_core import ports
from glance_core.errors import Conflict, DataNotFound, GlanceError, StoreUnavailable
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location, Status
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, ended
from glance_core.repair import copies
from glance_core.repair.inventory import Holdings

Suspect = TypeVar("Suspect")
SUSPECTS = 5000  # held at a time
TOO_MANY_TO_VANISH = 3  # copies that an empty store must lack for it to count as not mounted


class Strays(copies.Copies):
    def _strays(self, store_id: str, driver: ports.Listable, *, remove: bool) -> Iterator[StoreFinding]:
        try:
            for batch in settled(self._unaccounted(store_id, driver)):
                dead_attempts = self._dead_attempts(driver, batch)
                for entry in batch:
                    if entry.image_id is None:
                        yield _about(entry, store_id, Kind.FOREIGN, "It is not named as an image.", Outcome.SKIPPED)
                    elif entry.location is not None:
                        yield from self._stray_data(store_id, entry, entry.image_id, entry.location, remove=remove)
                    elif entry.attempt in dead_attempts:
                        yield self._stray_attempt(store_id, driver, entry, entry.image_id, remove=remove)
        except StoreUnavailable as error:
            yield StoreFinding(kind=Kind.UNREACHABLE, store=store_id, detail=str(error))

    def _why_down(self, store_id: str, driver: ports.Listable) -> str | None:
        def is_empty() -> bool:
            return next(driver.entries(self._request), None) is None

        def lacks_many() -> bool:
            copies = Holdings(self._parts).possibly_in(store_id)
            ids = (each.image_id for each in copies if stores.id_of(each.location) == store_id)
            return len(list(islice(filter(self._is_idle, ids), TOO_MANY_TO_VANISH))) == TOO_MANY_TO_VANISH

        stores = self._parts.stores
        try:
            # Twice, because the first uploads or the last deletions may fall between the two questions.
            if all(is_empty() and lacks_many() for _ in range(2)):
                return "The store is empty, but the catalog has data in it. Mount it, or else put any file in it."
        except StoreUnavailable as error:
            return str(error)
        return None

    def _unaccounted(self, store_id: str, driver: ports.Listable) -> Iterator[ports.Entry]:
        self._meter.begin(f"store {store_id}", None)
        for entry in driver.entries(self._request):
            image = self._record(entry.image_id) if entry.image_id else None
            if not (image and entry.location and entry.location.url in {each.url for each in image.locations}):
                yield entry
            self._meter.step()

    def _dead_attempts(self, driver: ports.Listable, batch: Sequence[ports.Entry]) -> set[str | None]:
        """Those that were there both before and after a moment when nobody worked on their image."""
        idle = {each.attempt for each in batch if each.attempt and each.image_id and self._is_idle(each.image_id)}
        return {each.attempt for each in driver.entries(self._request) if each.attempt in idle} if idle else set()

    def _stray_attempt(
        self, store_id: str, driver: ports.Listable, entry: ports.Entry, image_id: str, *, remove: bool
    ) -> StoreFinding:
        if self._record(image_id) is None:
            return _unknown(entry, store_id)
        finding = _about(entry, store_id, Kind.PARTIAL, "It is left from a transfer that did not finish.")
        if not remove:
            return finding
        if self._dry_run:
            return ended(finding, Outcome.PLANNED, "It would be removed.")
        try:
            driver.discard(entry, self._request)
        except GlanceError as error:
            return ended(finding, Outcome.LEFT, error)
        return ended(finding, Outcome.DONE, "It was removed.")

    def _stray_data(
        self, store_id: str, entry: ports.Entry, image_id: str, location: Location, *, remove: bool
    ) -> Iterator[StoreFinding]:
        location = self._parts.stores.label(location, store_id)
        if not self._is_orphan(image_id, location):
            return
        if (image := self._record(image_id)) is None:
            yield _unknown(entry, store_id)
            return
        finding = _about(entry, store_id, Kind.ORPHAN, f"No location points at it, and the image is {image.status}.")
        yield self._removed(finding, image, location) if remove else finding

    def _removed(self, finding: StoreFinding, image: Image, location: Location) -> StoreFinding:
        try:
            if image.status in lifecycle.WITH_DATA:  # or else the orphan might be all that is left of it
                self._good_copy(image, image.locations)
            if self._dry_run:
                return ended(finding, Outcome.PLANNED, "It would be removed.")
            if not self._is_orphan(image.id, location) or self._record(image.id) != image:
                raise Conflict("The image changed meanwhile.")
            self._delete_data(location)
        except GlanceError as error:
            return ended(finding, Outcome.LEFT, f"It stays. {error}")
        return ended(finding, Outcome.DONE, "It was removed.")

    def _is_orphan(self, image_id: str, location: Location) -> bool:
        """In this order: work that has stored its data is either still at it, or has recorded the data."""
        driver = self._parts.stores.holder(location).driver
        assert isinstance(driver, ports.Listable)
        with suppress(DataNotFound):
            before = driver.identity(location.url, self._request)
            is_unused = self._is_idle(image_id) and not self._references.users(location, image_id)
            return is_unused and driver.identity(location.url, self._request) == before
        return False

    def _is_idle(self, image_id: str) -> bool:
        image = self._record(image_id)
        return image is None or not (image.status is Status.PENDING_DELETE or self._is_busy(image))

    def _record(self, image_id: str) -> Image | None:
        image = self._parts.images.get(image_id, or_deleted=True)
        return image if image and image.id == image_id else None  # MySQL ignores case


def settled(suspects: Iterable[Suspect]) -> Iterator[list[Suspect]]:
    """Batches, each after a pause in which a request that was caught between two steps can finish."""
    rest = iter(suspects)
    while batch := list(islice(rest, SUSPECTS)):
        time.sleep(copies.SETTLE_SECONDS)
        yield batch


def _unknown(entry: ports.Entry, store_id: str) -> StoreFinding:
    return _about(entry, store_id, Kind.UNKNOWN, "The catalog has no such image, so this is never removed.")


def _about(entry: ports.Entry, store_id: str, kind: Kind, detail: str, outcome: Outcome = Outcome.LEFT) -> StoreFinding:
    return StoreFinding(
        kind=kind,
        outcome=outcome,
        store=store_id,
        image_id=entry.image_id,
        name=entry.name,
        size=entry.size,
        modified_at=entry.modified_at,
        detail=detail,
    )
