"""Delayed delete: removing the data of deleted images once their time is up, or bringing an image back."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from glance_core.errors import GlanceError
from glance_core.model import import_lock
from glance_core.model import imports as importing
from glance_core.model.image import Image
from glance_core.services.stored_data import StoredData

LOG = logging.getLogger(__name__)
BATCH = 500


@dataclass(frozen=True, kw_only=True)
class Scrubbed:
    """How many images a pass finished, and how many it has to try again."""

    removed: int
    failed: int


class Scrubber(StoredData):
    """For admins. Several may run at once."""

    def run(self) -> Scrubbed:
        """Remove the data of every image that was deleted more than the option scrub_time ago."""
        self._access.require_admin("scrub or restore images")
        outcomes: list[bool] = []
        with ThreadPoolExecutor(self._parts.settings.scrub_threads) as pool:
            for batch in self._due():
                outcomes += [done for done in pool.map(self._scrub, batch) if done is not None]
        return Scrubbed(removed=outcomes.count(True), failed=outcomes.count(False))

    def restore(self, image_id: str) -> Image:
        """Make a `pending_delete` image active again, with its properties, tags and members."""
        self._access.require_admin("scrub or restore images")
        self._parts.repository.pending.restore(image_id)
        image = self._access.image(image_id)
        if task_id := import_lock.holder(image):  # the deletion ended that task, which could not say so
            image = self._parts.images.update(image.id, partial(importing.without_task, task_id=task_id))
        self._announce("image.update", image)
        return self._shown(image)

    def _due(self) -> Iterator[list[str]]:
        repository, after = self._parts.repository, ""
        cutoff = repository.now() - timedelta(seconds=self._parts.settings.scrub_seconds)
        while batch := list(repository.pending.due(cutoff, after=after, limit=BATCH)):
            yield batch
            after = batch[-1]

    def _scrub(self, image_id: str) -> bool | None:
        """Return whether every copy is gone; None if the image was restored meanwhile."""
        pending, cipher = self._parts.repository.pending, self._parts.cipher
        copies = pending.condemn(image_id)
        if copies is None:
            return None
        is_clean = True
        for key, location in copies.items():
            try:
                self._delete_data(replace(location, url=cipher.decrypt(location.url)) if cipher else location)
                pending.forget(key)
            except GlanceError as error:
                LOG.error("A copy of image %s could not be removed: %s", image_id, error)
                is_clean = False
        return is_clean
