"""Finishing what other workers have left: leases that ran out, and files in this node's staging area.

Any number of workers may do this at once, since each lease has one taker. `core_jobs` has what a server repeats
between requests.
"""

import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from glance_core.errors import Conflict, GlanceError
from glance_core.images.delete import resume_delete
from glance_core.locations.remove import resume_removal
from glance_core.log import get_logger
from glance_core.model import import_lock, state_machine
from glance_core.model.image import Status
from glance_core.model.lease import WITH_TASK, Lease, Work
from glance_core.ports import Fence, Periodic
from glance_core.runtime.assembly import Assembly
from glance_core.runtime.staging import StagedFile
from glance_core.runtime.threads import PerProcess
from glance_core.work.call import Call
from glance_core.work.task_runner import end_task
from glance_core.work.undo import has_staged_file, undo

LOG = get_logger(__name__)
LONGEST_PAUSE = 5
WORKER_GONE = "The worker that ran this task died, or lost its database for longer than its lease. Start it again."


def recover(call: Call, expired: Iterable[Lease]) -> int:
    """Take over each lease and undo or finish its work. Return how many were recovered; the others expire again."""
    recovered = 0
    for lease in expired:
        hold = call.leases.take_over(lease, only_if_expired=True)
        if hold is None:
            continue
        try:
            with hold:
                if lease.work in WITH_TASK:
                    end_task(call, hold, WORKER_GONE)
                elif lease.work is Work.DELETE:
                    resume_delete(call, hold)
                elif lease.work is Work.REMOVE:
                    resume_removal(call, hold)
                else:
                    undo(call, hold)
        except Exception as error:
            message, is_bug = "The %s of image %s cannot be recovered yet: %s", not isinstance(error, GlanceError)
            LOG.error(message, lease.work, lease.image_id, error, exc_info=is_bug)
            call.hooks.tell("on_recovery", work=str(lease.work), image_id=lease.image_id, error=error)
        else:
            call.hooks.tell("on_recovery", work=str(lease.work), image_id=lease.image_id, error=None)
            recovered += 1
    return recovered


def sweep_staging(call: Call) -> None:
    """Remove the staged files of work that another node has undone or deleted."""

    def is_old(file: StagedFile) -> bool:
        return time.time() - file.path.lstat().st_ctime > call.leases.seconds

    def confirm(file: StagedFile) -> None:
        # Check the age before and after, because a new stage may take the name while the record is read.
        if not (is_old(file) and _is_left_over(call, file) and is_old(file)):
            raise Conflict("The staged file is in use.")

    for file in call.staging.files():
        with suppress(FileNotFoundError, Conflict):
            confirm(file)
            LOG.info("Removing left-over staged data of image %s", file.image_id)
            if file.attempt_id is None:
                call.staging.discard_staged(
                    file.image_id, Fence(confirm=partial(confirm, file), seconds=call.leases.seconds)
                )
            else:
                call.staging.discard(file.path)


def _is_left_over(call: Call, file: StagedFile) -> bool:
    leases = call.repository.leases.of_image(file.image_id)
    image = call.repository.images.get(file.image_id, or_deleted=True)
    if image is None:
        return False  # another deployment may share the folder
    if file.attempt_id is not None:
        return all(lease.attempt_id != file.attempt_id for lease in leases)
    is_busy = leases or image.status in state_machine.IN_FLIGHT or import_lock.holder(image)
    return (image.status is Status.DELETED or not is_busy) and has_staged_file(call, file.image_id)


def core_jobs(call: Call, presence: "Presence") -> list[Periodic]:
    """Return the core's own jobs. Each has a thread, so a slow store cannot let the record of presence lapse."""
    seconds = call.leases.seconds
    pause = min(seconds / 4, LONGEST_PAUSE)

    def recover_expired(_: object, checkpoint: Callable[[], None]) -> None:
        # A lease must be seen expired twice running: when the database returns, live workers renew in between.
        if not (suspects := {each.holder: each for each in call.repository.leases.expired()}):
            return
        look_again_at = time.monotonic() + pause
        while time.monotonic() < look_again_at:
            checkpoint()
            time.sleep(pause / 20)
        expired = [each for each in call.repository.leases.expired() if suspects.get(each.holder) == each]
        if time.monotonic() - look_again_at < seconds / 4:  # or else the database was away again
            recover(call, expired)

    return [
        Periodic("presence", every=seconds / 4, run=lambda *_: presence.announce(), scope="process"),
        Periodic("recovery", every=pause, run=recover_expired, scope="process"),
        Periodic("staging-sweep", every=seconds, run=lambda *_: sweep_staging(call), scope="process"),
    ]


class Presence:
    """Keeps a process's release on record, so that no upgrade drops what it needs."""

    def __init__(self, assembly: Assembly) -> None:
        self._servers, self._seconds = assembly.repository.servers, assembly.leases.seconds
        self._id = PerProcess(lambda: uuid.uuid4().hex)

    def announce(self) -> None:
        self._servers.announce(self._id.get(), self._seconds)

    def close(self) -> None:
        if server_id := self._id.pop():
            with suppress(GlanceError):  # then the record lapses
                self._servers.withdraw(server_id)
