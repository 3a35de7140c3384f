"""`store drain`: moving every image out of one store and into another."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, Invalid, NotFound, StoreUnavailable
from glance_core.model import state_machine
from glance_core.model.image import Image, Location
from glance_core.model.lease import Work
from glance_core.model.locations import UNREADABLE, is_unreadable
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, with_outcome
from glance_core.repair.copies import digest_of, fault_of, replace_copy
from glance_core.repair.inventory import copies_possibly_in
from glance_core.repair.orphans import judge_orphan, unrecorded_entries, why_down
from glance_core.repair.run import Run
from glance_core.work.shared_data import users


@dataclass(frozen=True, kw_only=True)
class Moved:
    """A copy that has left the record. Its data stays until `due`, for downloads that have just read the record."""

    finding: StoreFinding
    image: Image
    old: Location
    new: Location
    due: float


def drain_store(run: Run, source: str, target: str) -> Iterator[StoreFinding]:
    _check_pair(run, source, target)
    run.recover()
    waiting: deque[Moved] = deque()
    stayed: set[str] = set()
    try:
        for image_id in run.image_ids_in(source):
            if finding := _move(run, image_id, source, target, waiting):
                if finding.outcome is Outcome.LEFT:
                    stayed.add(image_id)
                yield finding
            while waiting and waiting[0].due <= time.monotonic():
                yield _delete_old_copy(run, waiting.popleft())
        while waiting:
            yield _delete_old_copy(run, waiting.popleft())
    except (KeyboardInterrupt, GeneratorExit):
        while waiting:
            _delete_old_copy(run, waiting.popleft())
        raise
    yield from _sweep(run, source, target)
    yield from _remaining(run, source, stayed)


def _check_pair(run: Run, source: str, target: str) -> None:
    run.stores.require_ids(Invalid("Draining needs stores with ids: set enabled_backends."))
    run.stores.named(source)
    run.stores.writable(target)
    if source == target:
        raise Invalid("A store cannot be drained into itself.")
    for store_id in (source, target):
        driver = run.stores.named(store_id).driver
        if isinstance(driver, ports.Listable) and (reason := why_down(run, store_id, driver)):
            raise StoreUnavailable(f"Store {store_id}: {reason}")


def _move(run: Run, image_id: str, source: str, target: str, waiting: deque[Moved]) -> StoreFinding | None:
    """Move an image's copies, and add them to `waiting`. Return a finding if one does not move."""
    finding = StoreFinding(kind=Kind.MOVE, store=source, image_id=image_id, detail=f"To {target}.")
    _wait_for_earlier_drain(run, image_id)
    while (image := run.images.get(image_id)) and (held := _held_in(run, image, source)):
        try:
            if image.status not in state_machine.WITH_DATA or run.is_busy(image):
                raise Conflict("Work on the image is in flight; drain again when it has ended.")
            if run.dry_run:
                return with_outcome(replace(finding, size=image.size), Outcome.PLANNED, "It would be moved.")
            sources = [*held, *(each for each in image.locations if each not in held)]
            new = replace_copy(run, _with_hash(run, image, held[0], target), held[0], target, sources)
        except GlanceError as error:
            return with_outcome(finding, Outcome.LEFT, f"It stays. {error}") if run.images.get(image_id) else None
        due = time.monotonic() + run.call.settings.grace_seconds
        waiting.append(Moved(finding=replace(finding, size=image.size), image=image, old=held[0], new=new, due=due))
    return None


def _wait_for_earlier_drain(run: Run, image_id: str) -> None:
    """Wait until the lease of a killed drain on this image has run out, and recover it."""
    of_image, began = run.call.repository.leases.of_image, time.monotonic()
    while not run.dry_run and any(
        each.work is Work.COPY and time.monotonic() - began < each.seconds + 2 for each in of_image(image_id)
    ):
        time.sleep(0.25)
        run.recover()


def _held_in(run: Run, image: Image, store_id: str) -> list[Location]:
    return [each for each in image.locations if run.stores.id_of(each) == store_id]


def _with_hash(run: Run, image: Image, location: Location, target: str) -> Image:
    """Return the image with this copy's hash, if it has none to verify the move by. The record stays as it is."""
    if image.recorded_hash:
        return image
    image = replace(image, os_hash_algo="sha512", os_hash_value=digest_of(run, location, "sha512"))
    for each in _held_in(run, image, target):
        if (fault := fault_of(run, image, each, verify=True)) and fault.kind is Kind.WRONG_HASH:
            raise Conflict("The two copies differ, and the image has no hash to tell the good one by.")
    return image


def _delete_old_copy(run: Run, moved: Moved) -> StoreFinding:
    time.sleep(max(moved.due - time.monotonic(), 0))
    finding, image = moved.finding, moved.image

    def other_users() -> set[str]:
        return users(run.call, moved.old, image.id, image.size, image.checksum)

    def confirm() -> None:
        if other_users():
            raise Conflict("An image points at it again.")

    try:
        if not run.stores.is_writable(moved.old):
            return with_outcome(finding, Outcome.DONE, "It was moved. The old data stays in its read-only store.")
        if (fault := fault_of(run, image, moved.new, verify=False)) and _put_back(run, moved):
            return with_outcome(finding, Outcome.LEFT, f"It stays, for the new copy failed. {fault.detail}")
        if others := other_users():
            remark = f"It was moved. Image {min(others)} still points at the old data."
            return with_outcome(finding, Outcome.DONE, remark)
        run.stores.delete(moved.old, run.call.caller, ports.Fence(confirm=confirm, seconds=run.call.leases.seconds))
    except GlanceError as error:
        return with_outcome(finding, Outcome.LEFT, f"It was moved, but the old data stays. {error}")
    return with_outcome(finding, Outcome.DONE, "It was moved.")


def _put_back(run: Run, moved: Moved) -> bool:
    """Record the old copy again. Return False if the image was deleted."""

    def with_old_copy(image: Image) -> Image:
        return image if moved.old in image.locations else replace(image, locations=(moved.old, *image.locations))

    try:
        run.call.change(moved.image, with_old_copy)
    except NotFound:
        return False
    return True


def _sweep(run: Run, source: str, target: str) -> Iterator[StoreFinding]:
    """Remove the old data of the images that a killed drain had moved."""
    if not isinstance(driver := run.stores.named(source).driver, ports.Listable):
        return

    def moved_away() -> Iterator[tuple[ports.Entry, str, Location]]:
        for entry in unrecorded_entries(run, source, driver):
            image = run.images.get(entry.image_id) if entry.image_id else None
            if image and entry.location and _held_in(run, image, target):
                yield entry, image.id, entry.location

    for batch in run.batches_after_grace_period(moved_away()):
        for entry, image_id, location in batch:
            yield from judge_orphan(run, source, entry, image_id, location, remove=True)


def _remaining(run: Run, source: str, stayed: Collection[str]) -> Iterator[StoreFinding]:
    """Yield whatever else keeps the store from being taken away."""
    for _, image_id, location, *_ in copies_possibly_in(run.call, source):
        if is_unreadable(location) and location.store is None:
            yield StoreFinding(kind=Kind.UNREACHABLE, image_id=image_id, detail=f"Its location {UNREADABLE}")
        elif run.stores.id_of(location) != source or image_id in stayed:
            continue
        elif run.images.get(image_id) is None:
            detail = "The image is deleted, and its data waits for the scrubber."
            yield StoreFinding(kind=Kind.PENDING_DELETE, store=source, image_id=image_id, detail=detail)
        elif not run.dry_run:
            detail = "The store has got this copy meanwhile; drain again."
            yield StoreFinding(kind=Kind.MOVE, store=source, image_id=image_id, detail=detail)
