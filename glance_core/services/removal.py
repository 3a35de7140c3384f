"""Deleting an image and its data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from glance_core.errors import GlanceError
from glance_core.model import import_lock, lifecycle
from glance_core.model.image import Image, Location, Status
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
            self._delete_copies(image)
        removed = self._parts.images.update(image.id, partial(lifecycle.remove, keep_data=keep_data))
        if removed.status is Status.DELETED:
            gone = () if keep_data else image.locations  # an upload may have finished in between
            self._discard(image, (each for each in removed.locations if each not in gone))
            staging.discard(staging.path(image.id))
        self._announce("image.delete", removed)

    def _delete_copies(self, image: Image) -> None:
        """If a store refuses, the record keeps just the copies that are still there."""
        for location in image.locations:
            self._parts.stores.holder(location)  # refuse before anything is lost
        for done, location in enumerate(image.locations):
            try:
                self._delete_data(location)
            except GlanceError:
                if done:
                    self._change(image, partial(_without, gone=image.locations[:done]))
                raise


def _without(image: Image, gone: Sequence[Location]) -> Image:
    return replace(image, locations=tuple(each for each in image.locations if each not in gone))
