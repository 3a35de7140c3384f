"""Finishing what other workers have left: leases that ran out, and files in this node's staging area."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from glance_core.errors import GlanceError
from glance_core.images.delete import Removal
from glance_core.model import import_lock
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Status
from glance_core.model.lease import WITH_TASK, Lease, Work
from glance_core.runtime.staging import Entry
from glance_core.work.task_runner import Background

LOG = logging.getLogger(__name__)
WORKER_GONE = "The worker that ran this task died, or lost its database for longer than its lease. Start it again."


class Recovery(Background, Removal):
    """Any number of workers may do this at once: each lease has one taker."""

    def recover(self, expired: Iterable[Lease]) -> int:
        """Return how many were recovered. One that fails runs out again, and is then tried again."""
        recovered = 0
        for lease in expired:
            hold = self._parts.leases.take_over(lease, only_if_expired=True)
            if hold is None:
                continue
            try:
                with hold:
                    if lease.work in WITH_TASK:
                        self._conclude(hold, WORKER_GONE)
                    elif lease.work is Work.DELETE:
                        self._resume_delete(hold)
                    else:
                        self._undo(hold)
            except Exception as error:
                message, is_bug = "The %s of image %s cannot be recovered yet: %s", not isinstance(error, GlanceError)
                LOG.error(message, lease.work, lease.image_id, error, exc_info=is_bug)
            else:
                LOG.warning("Recovered the %s of image %s, whose lease had run out", lease.work, lease.image_id)
                recovered += 1
        return recovered

    def sweep_staging(self) -> None:
        """Remove what was left here by work that another node has undone or deleted."""
        for entry in self._parts.staging.entries():
            with suppress(FileNotFoundError):
                # Before and after, for a new stage may take the name while the record is read.
                if self._is_old(entry) and self._is_left_over(entry) and self._is_old(entry):
                    LOG.info("Removing left-over staged data of image %s", entry.image_id)
                    self._parts.staging.discard(entry.path)

    def _is_old(self, entry: Entry) -> bool:
        return time.time() - entry.path.lstat().st_ctime > self._parts.leases.seconds

    def _is_left_over(self, entry: Entry) -> bool:
        leases = self._parts.repository.leases.of_image(entry.image_id)
        image = self._parts.images.get(entry.image_id, or_deleted=True)
        if image is None:
            return False  # another deployment may share the folder
        if entry.attempt_id is not None:
            return all(lease.attempt_id != entry.attempt_id for lease in leases)
        if image.status is Status.DELETED:
            return True
        is_busy = leases or image.status in lifecycle.IN_FLIGHT or import_lock.holder(image)
        return not is_busy and self._has_staged_file(entry.image_id)
