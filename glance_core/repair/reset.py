"""`image reset`: undoing work that Glance began and never ended."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, GlanceError
from glance_core.model import import_lock, imports, state_machine
from glance_core.model.image import Image, Status
from glance_core.model.lease import Lease, Work
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, with_outcome
from glance_core.model.task import TaskStatus
from glance_core.ports.repository import Terms
from glance_core.recovery import recover
from glance_core.repair.run import Run
from glance_core.repair.stranded import Entries, entries_of, judge, shows_work, tasks_of
from glance_core.runtime.leases import Hold
from glance_core.work.shared_data import users
from glance_core.work.task_runner import save_outcome
from glance_core.work.undo import has_staged_file

TASK_RESET = "Its worker fell silent, and an operator reset the image."
_LEASED = "This service is at work on it. If that worker has died, its lease runs out and the work is undone."


def reset_images(
    run: Run, image_ids: Sequence[str], idle_seconds: float, *, discard_staged: bool
) -> Iterator[StoreFinding]:
    if not run.dry_run:
        recover(run.call, [each for each in run.call.repository.leases.expired() if each.image_id in image_ids])
    entries = entries_of(run, [image.id for image in map(run.images.get, image_ids) if image and shows_work(image)])
    for image_id in image_ids:
        about = partial(StoreFinding, image_id=image_id)
        if (image := run.images.get(image_id)) is None:
            yield about(kind=Kind.UNKNOWN, detail="There is no such image.")
        elif run.call.repository.leases.of_image(image.id):
            yield about(kind=Kind.BUSY, detail=_LEASED)
        elif not shows_work(image):
            outcome = Outcome.SKIPPED if image.status is Status.QUEUED else Outcome.LEFT
            yield about(kind=Kind.SETTLED, outcome=outcome, detail=f"It is {image.status}, with no work to undo.")
        elif image.id not in entries:
            yield about(kind=Kind.BUSY, detail="Work on it has just begun.")
        else:
            yield _reset_if_silent(run, image, entries, idle_seconds, discard_staged=discard_staged)


def _reset_if_silent(
    run: Run, image: Image, entries: Entries, idle_seconds: float, *, discard_staged: bool
) -> StoreFinding:
    finding = judge(run, image, entries, idle_seconds)
    keeps_staged = imports.is_staged(image) and not discard_staged
    if finding.kind is Kind.BUSY:
        return with_outcome(finding, Outcome.LEFT, "If no Glance runs, give --idle 0.")
    if finding.kind is Kind.STAGED and keeps_staged:
        return with_outcome(finding, Outcome.LEFT, "To give that data up, add --discard-staged.")
    empties = image.status in state_machine.IN_FLIGHT and not keeps_staged
    result = "queued and empty" if empties else f"unlocked, and still {image.status}"
    if run.dry_run:
        return with_outcome(finding, Outcome.PLANNED, f"It would be {result}.")
    try:
        _reset(run, image, entries, empties=empties, keeps_staged=keeps_staged)
    except GlanceError as error:
        return with_outcome(finding, Outcome.LEFT, error)
    return with_outcome(finding, Outcome.DONE, f"Now it is {result}.")


def _reset(run: Run, seen: Image, entries: Entries, *, empties: bool, keeps_staged: bool) -> None:
    """Take the image from its worker, remove what that left, and only then free the image."""
    call, tasks = run.call, tasks_of(run, seen)
    # A location that was being added leads to its owner's data, such as a snapshot that Nova made.
    was_adding_location = seen.status is Status.IMPORTING and any(it.type == "location_import" for it in tasks[:1])

    def take(image: Image, lease: Lease) -> Image:
        if replace(image, updated_at=seen.updated_at) != seen:
            raise Conflict("It changed meanwhile.")
        image = import_lock.acquire(image, lease.id, stale_holder=import_lock.holder(image))
        # Should Glance be alive after all, its upload or stage finds the status changed, and its import the lock.
        # And no new data can come under the image's name while it is `importing`.
        return replace(image, status=Status.IMPORTING) if empties else image

    # Of all kinds of work, only a repair's copy holds the import lock without a task.
    hold, taken = call.leases.take_with(Work.COPY, seen.id, take, Terms(check_leases=_refuse_any))

    def check(image: Image | None) -> Image:
        if image is None or image.status is not taken.status or not imports.is_held(image, hold.lease.id):
            raise Conflict("It changed meanwhile.")
        return image

    def confirm() -> None:
        hold.confirm()
        check(run.images.get(seen.id))

    with hold:
        try:
            fence = ports.Fence(confirm=confirm, seconds=hold.lease.seconds)
            if empties and not was_adding_location:
                _delete_from_stores(run, hold, taken, entries, fence)
            if not keeps_staged:
                _delete_staged(run, taken, fence)
            run.images.drop_unfinished_locations(seen.id)
            for task in (each for each in tasks if not each.has_ended):
                save_outcome(call, task.id, TaskStatus.FAILURE, TASK_RESET)
            if empties:
                call.repository.integrity.forget_digest(seen.id)
            image = hold.finish(lambda image: _freed(check(image), hold.lease.id, empties=empties))
        except BaseException:
            with suppress(GlanceError):  # or else recovery does this
                hold.finish(partial(import_lock.release, task_id=hold.lease.id))
            raise
    call.announce("image.update", image)


def _delete_from_stores(run: Run, hold: Hold, image: Image, entries: Entries, fence: ports.Fence) -> None:
    """Delete the image's copies, and what any store has under its name. Glance does not note an upload's store."""
    attempt = ports.Write(caller=run.call.caller, image_id=image.id, attempt_id=hold.lease.attempt_id)
    locations = list(image.locations)
    for store_id, backend in run.stores.backends.items():
        driver = backend.driver
        if backend.info.read_only:
            continue
        fence.confirm()
        if isinstance(driver, ports.Recoverable):
            locations += [run.stores.label(each, store_id) for each in driver.abandon(attempt)]
        if isinstance(driver, ports.Listable):
            locations += [run.stores.label(each, store_id) for each in driver.find(image.id, run.request)]
            for entry in (each for where, each in entries[image.id] if where == store_id and each.attempt):
                driver.discard(entry, run.request)
    for location in {each.url: each for each in locations}.values():
        if run.stores.id_of(location) and not users(run.call, location, image.id, None, or_itself=False):
            run.stores.delete(location, run.call.caller, fence)


def _delete_staged(run: Run, image: Image, fence: ports.Fence) -> None:
    staging = run.call.staging
    fence.confirm()
    if has_staged_file(run.call, image.id):
        staging.discard_staged(image.id, fence)
    urls = [each.location.url for each in run.call.repository.inventory.lookalikes(image.id, None, None)]
    for path in staging.glances_scratch_paths(image.id):
        if not any(url.endswith(path.name) for url in urls):
            staging.discard(path)


def _freed(image: Image, lease_id: str, *, empties: bool) -> Image:
    if empties:
        image = replace(state_machine.move(image, Status.QUEUED), locations=(), checksum=None, os_hash_value=None)
        image = imports.with_properties(image, {imports.STAGE_HOST: None})
    return imports.without_task(image, lease_id)


def _refuse_any(leases: Sequence[Lease]) -> None:
    if leases:
        raise Conflict(_LEASED)
