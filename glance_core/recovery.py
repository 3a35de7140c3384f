"""Finishing what other workers have left: leases that ran out, and files in this node's staging area.

Any number of workers may do this at once, since each lease has one taker. The last two functions are the loops that
a server runs between requests.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress

from glance_core.errors import GlanceError
from glance_core.images.delete import resume_delete
from glance_core.model import import_lock, state_machine
from glance_core.model.image import Status
from glance_core.model.lease import WITH_TASK, Lease, Work
from glance_core.runtime.staging import StagedFile
from glance_core.work.call import Call
from glance_core.work.task_runner import end_task
from glance_core.work.undo import has_staged_file, undo

LOG = logging.getLogger(__name__)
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
                else:
                    undo(call, hold)
        except Exception as error:
            message, is_bug = "The %s of image %s cannot be recovered yet: %s", not isinstance(error, GlanceError)
            LOG.error(message, lease.work, lease.image_id, error, exc_info=is_bug)
        else:
            LOG.warning("Recovered the %s of image %s, whose lease had run out", lease.work, lease.image_id)
            recovered += 1
    return recovered


def sweep_staging(call: Call) -> None:
    """Remove the staged files of work that another node has undone or deleted."""

    def is_old(file: StagedFile) -> bool:
        return time.time() - file.path.lstat().st_ctime > call.leases.seconds

    for file in call.staging.files():
        with suppress(FileNotFoundError):
            # Check the age before and after, because a new stage may take the name while the record is read.
            if is_old(file) and _is_left_over(call, file) and is_old(file):
                LOG.info("Removing left-over staged data of image %s", file.image_id)
                call.staging.discard(file.path)


def _is_left_over(call: Call, file: StagedFile) -> bool:
    leases = call.repository.leases.of_image(file.image_id)
    image = call.repository.images.get(file.image_id, or_deleted=True)
    if image is None:
        return False  # another deployment may share the folder
    if file.attempt_id is not None:
        return all(lease.attempt_id != file.attempt_id for lease in leases)
    if image.status is Status.DELETED:
        return True
    is_busy = leases or image.status in state_machine.IN_FLIGHT or import_lock.holder(image)
    return not is_busy and has_staged_file(call, file.image_id)


def watch_leases(call: Call, closed: threading.Event) -> None:
    """Recover expired leases and sweep the staging area, until `closed` is set."""
    seconds = call.leases.seconds
    suspects: set[Lease] = set()
    next_sweep = 0.0
    while not closed.wait(min(seconds / 4, LONGEST_PAUSE)):
        try:
            began = time.monotonic()
            expired = set(call.repository.leases.expired())
            was_prompt = time.monotonic() - began < seconds / 4
            # A lease must be seen expired twice running: when the database returns, live workers renew in between.
            due, suspects = expired & suspects if was_prompt else set(), expired
            recover(call, due)
            if time.monotonic() >= next_sweep:
                sweep_staging(call)
                next_sweep = time.monotonic() + seconds
        except Exception as error:
            suspects = set()
            LOG.warning("Recovery has to wait: %s", error, exc_info=not isinstance(error, GlanceError))


def show_presence(call: Call, closed: threading.Event) -> None:
    """Keep this process's release on record until `closed` is set, so that no upgrade drops what it needs."""
    servers, seconds, server_id = call.repository.servers, call.leases.seconds, uuid.uuid4().hex
    while True:
        try:
            servers.announce(server_id, seconds)
        except Exception as error:
            is_bug = not isinstance(error, GlanceError)
            LOG.warning("This server's release is not on record: %s", error, exc_info=is_bug)
        if closed.wait(seconds / 4):
            break
    with suppress(GlanceError):  # then the record lapses
        servers.withdraw(server_id)
