"""Deleting an image and its data, and finishing the delete of a worker that died."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from glance_core.errors import Conflict, DataInUse, GlanceError, NotFound
from glance_core.log import get_logger
from glance_core.model import import_lock, imports, state_machine
from glance_core.model.image import Image, ImageId, Location, Status
from glance_core.model.lease import Work
from glance_core.ports.repository import Terms
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call
from glance_core.work.shared_data import delete_unless_shared
from glance_core.work.task_runner import IMAGE_DELETED
from glance_core.work.undo import has_staged_file, tolerating_a_dead_store

LOG = get_logger(__name__)


def delete_image(call: Call, image_id: ImageId, only_if: Callable[[Image], bool] | None = None) -> None:
    def if_deletable(current: Image) -> Image:
        state_machine.check_deletable(current)
        if only_if is not None and not only_if(current):
            raise Conflict(f"Image {current.id} has changed, and is no longer to be deleted.")
        return current

    image = if_deletable(call.access.image_to_change(image_id, "delete_image"))
    call.ask_vetoes("check_delete", image=image)
    task_id, tasks = import_lock.holder(image), call.assembly.task_pool.get()

    if call.settings.delayed_delete:
        removed = _delete_later(call, image, task_id, if_deletable)
    else:
        try:
            removed = _delete_now(call, image, if_deletable)
        except DataInUse:  # Ceph keeps what is open, and the image's own task may be reading it
            reason = "A request to delete the image stopped this task."
            if not (task_id and tasks.stop(task_id, reason, even_if_waiting=False)):
                raise
            removed = _delete_now(call, call.access.image(image.id, "delete_image"), if_deletable)

    if task_id:  # only now: had a store refused, the image would have stayed, and its import with it
        tasks.stop(task_id, IMAGE_DELETED)
    _after_delete(call, removed)


def resume_delete(call: Call, hold: Hold) -> None:
    """Finish another worker's delete. Some of the data may be gone, so it cannot be undone."""
    image = call.repository.images.get(str(hold.lease.image_id))
    if image is None:
        hold.end()
        return
    with suppress(NotFound):
        _after_delete(call, _delete_data_and_record(call, hold, image))


def _delete_later(call: Call, image: Image, task_id: str | None, if_deletable: Callable[[Image], Image]) -> Image:
    """Delete the record, and leave the data to the scrubber."""
    update, terms = call.repository.images.update, Terms(frees_space=True, actor=call)
    if task_id and image.status in state_machine.WITH_DATA:  # or a restore would bring the lock back
        update(image.id, lambda current: imports.without_task(if_deletable(current), task_id), None, terms)
    return update(image.id, lambda current: state_machine.remove(if_deletable(current), keep_data=True), None, terms)


def _delete_now(call: Call, image: Image, if_deletable: Callable[[Image], Image]) -> Image:
    for location in image.locations:
        call.stores.holder(location)  # refuse before anything is lost
    # From this transaction on, the image cannot be made protected.
    hold, image = call.leases.take_with(Work.DELETE, image.id, lambda current, _: if_deletable(current))
    with hold:
        return _delete_data_and_record(call, hold, image)


def _delete_data_and_record(call: Call, hold: Hold, image: Image) -> Image:
    """Delete every copy, and then the record. Start again if an import has added a copy in between."""
    gone: list[Location] = []
    shared: list[Location] = []
    was_locked = import_lock.holder(image) is not None

    def remove(current: Image) -> Image:
        if any(each not in gone for each in current.locations):
            raise _MoreCopies(current)
        return state_machine.remove(current, keep_data=False)

    while True:
        for location in [each for each in image.locations if each not in gone]:
            try:
                with tolerating_a_dead_store(hold.lease):
                    if not delete_unless_shared(call, image, location):
                        shared.append(location)
            except GlanceError:
                if not hold.lease.takeovers:  # recovery keeps the lease, and tries again
                    _give_up(call, hold, [each for each in gone if each not in shared])
                raise
            gone.append(location)
        try:
            removed = hold.finish(remove, Terms(actor=None if hold.lease.takeovers else call))
            break
        except _MoreCopies as more:
            image = more.image
        except NotFound:
            hold.end()
            raise
    # Meanwhile the other image may have gone and left the data for this one, or a repair have written a copy anew.
    for location in gone if was_locked else shared:
        try:
            delete_unless_shared(call, image, location)
        except GlanceError as error:
            LOG.error("Data of image %s may be left; run glance-manage store check. %s", image.id, error)
    return removed


def _give_up(call: Call, hold: Hold, gone: Sequence[Location]) -> None:
    """End the lease, and leave the image with the copies that are still there."""

    def without_gone(image: Image) -> Image:
        return replace(image, locations=tuple(each for each in image.locations if each not in gone))

    if gone:
        with suppress(NotFound):
            call.announce("image.update", hold.change(without_gone))
    hold.end()


def _after_delete(call: Call, removed: Image) -> None:
    if removed.status is Status.DELETED and has_staged_file(call, removed.id):
        call.staging.discard_staged(removed.id)
    call.announce("image.delete", removed)


class _MoreCopies(Exception):
    """Aborts the transaction that would delete a record which still names data."""

    def __init__(self, image: Image) -> None:
        self.image = image
