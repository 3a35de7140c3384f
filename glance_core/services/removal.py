"""Deleting an image and its data."""

from functools import partial

from glance_core.model import import_lock, lifecycle
from glance_core.services.stored_data import StoredData


class Removal(StoredData):
    def delete(self, image_id: str) -> None:
        """Delete the record and every copy of the data. If a store refuses, the image stays."""
        image = self._access.image_to_change(image_id, "delete_image")
        lifecycle.check_deletable(image)
        keep_data, staging = self._parts.settings.delayed_delete, self._parts.staging

        if task_id := import_lock.holder(image):
            self._parts.jobs.stop(task_id, "The image was deleted.")
        if not keep_data:
            for location in image.locations:
                self._delete_data(location)
        removed = self._parts.images.update(image.id, partial(lifecycle.remove, keep_data=keep_data))
        if not keep_data:  # an upload may have finished in between
            self._discard(image, (each for each in removed.locations if each not in image.locations))
        staging.discard(staging.path(image.id))
        self._announce("image.delete", removed)
