"""`session.scrubber`, for delayed delete: removing a deleted image's data when its time is up, or restoring it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from glance_core.errors import GlanceError
from glance_core.log import get_logger
from glance_core.model import import_lock, imports
from glance_core.model.image import Image, ImageId, id_of_image
from glance_core.work.call import Call
from glance_core.work.shared_data import delete_unless_shared

LOG = get_logger(__name__)
BATCH = 500


@dataclass(frozen=True, kw_only=True)
class Scrubbed:
    """How many images a pass finished, and how many it has to try again."""

    removed: int
    failed: int


class Scrubber:
    """Removes or restores `pending_delete` images. It is for admins, and several may run at once."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def run(self) -> Scrubbed:
        """Remove the data of every image that was deleted more than the option scrub_time ago."""
        self._call.access.require_admin("scrub or restore images")
        outcomes: list[bool] = []
        with ThreadPoolExecutor(self._call.settings.scrub_pool_size) as pool:
            for batch in self._due():
                outcomes += [done for done in pool.map(self._scrub, batch) if done is not None]
        return Scrubbed(removed=outcomes.count(True), failed=outcomes.count(False))

    def restore(self, image_id: ImageId) -> Image:
        """Make a `pending_delete` image active again, with its properties, tags and members."""
        call = self._call
        call.access.require_admin("scrub or restore images")
        call.repository.pending.restore(id_of_image(image_id), call)
        image = call.access.image(image_id)
        if task_id := import_lock.holder(image):  # the deletion ended that task, which could not say so
            image = call.repository.images.update(image.id, partial(imports.without_task, task_id=task_id))
        call.announce("image.update", image)
        return call.shown(image)

    def _due(self) -> Iterator[list[str]]:
        repository, after = self._call.repository, ""
        cutoff = repository.now() - timedelta(seconds=self._call.settings.scrub_time)
        while batch := list(repository.pending.due(cutoff, after=after, limit=BATCH)):
            yield batch
            after = batch[-1]

    def _scrub(self, image_id: str) -> bool | None:
        """Delete an image's copies, and return whether all are gone; None if it was restored meanwhile."""
        pending = self._call.repository.pending
        copies = pending.begin_scrub(image_id)
        if not copies:
            return None if copies is None else True
        image, is_clean = self._call.repository.images.get(image_id, or_deleted=True), True
        assert image is not None  # no purge takes one that has data
        for key, location in copies.items():
            try:
                is_deleted = delete_unless_shared(self._call, image, location)
                pending.forget(key)
                if not is_deleted:  # the other image may have been scrubbed meanwhile
                    delete_unless_shared(self._call, image, location)
            except GlanceError as error:
                LOG.error("A copy of image %s could not be removed: %s", image_id, error)
                is_clean = False
        return is_clean
