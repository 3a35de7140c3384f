"""Rolling back work that failed. The worker itself does this, or after a crash the one that takes over its lease.

`ROLLBACKS` says what differs between the kinds of work. Three kinds are not in it: a delete and the removal of a copy
are finished rather than undone, and a legacy task's image is deleted (`undo_legacy_task`).
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from glance_core import ports
from glance_core.errors import GlanceError, NotFound, StoreUnavailable
from glance_core.log import get_logger
from glance_core.model import import_lock, imports, state_machine
from glance_core.model.image import Image, Location, Status
from glance_core.model.lease import WITH_TASK, Lease, LeaseLost, Work
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call
from glance_core.work.shared_data import delete_unless_shared
from glance_core.work.store_writers import StoreWriters

LOG = get_logger(__name__)
TAKEOVERS_BEFORE_GIVING_UP_ON_A_STORE = 5


@dataclass(frozen=True, kw_only=True)
class Rollback:
    """How to undo one kind of work.

    The record shows the work by its `status` or, if that is None, by the import lock. `revert` gets the record, the
    lease's id and the stores that failed.
    """

    status: Status | None = None
    revert: Callable[[Image, str, Sequence[str]], Image]
    uses_staging: bool = False

    def is_shown_by(self, image: Image, lease: Lease) -> bool:
        """Return whether the record still shows this work. If not, the image may be in other hands."""
        return imports.is_held(image, lease.id) if self.status is None else image.status is self.status

    def reverted(self, image: Image, lease: Lease, failed_stores: Sequence[str]) -> Image:
        return self.revert(image, lease.id, failed_stores) if self.is_shown_by(image, lease) else image


def _queue_again(image: Image, *_: object) -> Image:
    return state_machine.move(image, Status.QUEUED)


ROLLBACKS: Mapping[Work, Rollback] = {
    Work.UPLOAD: Rollback(status=Status.SAVING, revert=_queue_again),
    Work.STAGE: Rollback(status=Status.UPLOADING, revert=_queue_again, uses_staging=True),
    Work.IMPORT: Rollback(revert=imports.fail, uses_staging=True),
    Work.LOCATION: Rollback(revert=lambda image, task_id, _: imports.end_location_task(image, task_id)),
    Work.COPY: Rollback(revert=lambda image, lease_id, _: import_lock.release(image, lease_id)),
}


def undo(call: Call, hold: Hold, writers: StoreWriters | None = None) -> Image | None:
    """Delete the work's data, and then revert the image's record. Return the image, or None if it was deleted.

    This ends the lease, unless the work has a task to end first. Only the work's own worker has its `writers`.
    """
    hold.confirm()
    lease, rollback = hold.lease, ROLLBACKS[hold.lease.work]
    image_id, has_task = str(lease.image_id), lease.work in WITH_TASK
    image = call.repository.images.get(image_id)
    is_ours = image is None or rollback.is_shown_by(image, lease)

    # The data goes first: once the record is reverted, the image's name may be another attempt's.
    if not lease.is_done:
        own = writers.committed if writers else []
        _delete_unrecorded(call, hold, _abandon_attempt(call, lease) if lease.takeovers and is_ours else own)
    if rollback.uses_staging:
        call.staging.discard_attempt(image_id, lease.attempt_id)
        if (is_ours or lease.is_done) and has_staged_file(call, image_id):
            call.staging.discard_staged(image_id, hold.fence)

    if image is not None and is_ours:
        blamed = writers.failures if writers and not writers.fail_together else ()
        failed_stores = call.stores.public_ids(blamed or lease.stores)
        write = hold.change if has_task else hold.finish
        try:
            image = write(lambda current: rollback.reverted(current, lease, failed_stores))
        except NotFound:
            image = None
        else:
            call.announce("image.update", image)
            return image
    if not has_task:
        hold.end()
    return image


def try_to_undo(call: Call, hold: Hold, writers: StoreWriters | None = None) -> bool:
    """Undo, for a request that has an error of its own to raise. Return whether the image was found deleted."""
    try:
        return undo(call, hold, writers) is None
    except LeaseLost:
        pass  # the last write went through after all, or another worker has undone it
    except GlanceError as error:
        LOG.warning("Image %s will be restored when its lease runs out: %s", hold.lease.image_id, error)
    return False


def undo_legacy_task(call: Call, hold: Hold) -> None:
    """Delete the image that the task made. If that has its data after all, mark the lease as done instead."""

    def remove_if_empty(image: Image) -> Image:
        return image if image.status in state_machine.WITH_DATA else state_machine.remove(image, keep_data=False)

    hold.confirm()
    if hold.lease.image_id is not None:
        with suppress(NotFound):
            if (image := hold.change(remove_if_empty)).status in state_machine.WITH_DATA:
                hold.save(replace(hold.lease, is_done=True))
            else:
                call.announce("image.delete", image)


def has_staged_file(call: Call, image_id: str) -> bool:
    """Return whether there is a staged file for the image. A store's own file in the same folder does not count."""
    if not os.path.lexists(call.staging.path(image_id)):
        return False
    copies = call.repository.inventory.lookalikes(image_id, None, None)
    return not call.staging.is_among(image_id, (each.location.url for each in copies))


@contextmanager
def tolerating_a_dead_store(lease: Lease) -> Iterator[None]:
    """Let a store's error through, so that recovery tries again. After five takeovers, log it and go on."""
    try:
        yield
    except Exception as error:
        if lease.takeovers < TAKEOVERS_BEFORE_GIVING_UP_ON_A_STORE:
            raise
        LOG.error("Data of image %s may be left; run glance-manage store check. %s", lease.image_id, error)


def _abandon_attempt(call: Call, lease: Lease) -> list[Location]:
    """Have the stores drop the partial data of a worker that is gone, and return what it may have committed."""
    attempt = ports.Write(caller=call.caller, image_id=str(lease.image_id), attempt_id=lease.attempt_id)
    committed = []
    for store_id in lease.stores:
        with tolerating_a_dead_store(lease):
            if store_id not in call.stores.backends:
                raise StoreUnavailable(f"This node has no store {store_id}.")
            if isinstance(driver := call.stores.backends[store_id].driver, ports.Recoverable):
                found = driver.abandon(attempt)
                committed += [call.stores.label(each, store_id) for each in found if store_id in lease.committing]
    return committed


def _delete_unrecorded(call: Call, hold: Hold, committed: Sequence[Location]) -> None:
    image = call.repository.images.get(str(hold.lease.image_id), or_deleted=True) if committed else None
    for location in committed:
        with tolerating_a_dead_store(hold.lease):
            if image is None:  # purged
                call.stores.delete(location, call.caller, hold.fence)
            else:
                delete_unless_shared(call, image, location, hold.fence)
