"""Deleting an image and its data."""

import logging
from contextlib import suppress
from functools import partial

from glance_core import ports
from glance_core.errors import DataNotFound, GlanceError
from glance_core.model import lifecycle
from glance_core.model.image import Image, Location
from glance_core.services.base import Service

LOG = logging.getLogger(__name__)


class Removal(Service):
    def delete(self, image_id: str) -> None:
        """Delete the record and every copy of the data. If a store refuses, the image stays."""
        image = self._access.image_to_change(image_id, "delete_image")
        lifecycle.check_deletable(image)
        repository, keep_data = self._parts.repository.images, self._parts.settings.delayed_delete

        if not keep_data:
            for location in image.locations:
                self._delete_data(location)
        removed = repository.update(image.id, partial(lifecycle.remove, keep_data=keep_data))
        if not keep_data:
            for location in removed.locations:
                if location not in image.locations:  # an upload finished in between
                    self._discard(image, location)
        self._announce("image.delete", removed)

    def _delete_data(self, location: Location) -> None:
        driver = self._parts.stores.holder(location).driver
        if isinstance(driver, ports.WritableStore):
            with suppress(DataNotFound):
                driver.delete(location.url, ports.Access(caller=self._caller))

    def _discard(self, image: Image, location: Location) -> None:
        """Remove data that no record points to. A failure here must not hide the request's own outcome."""
        try:
            self._delete_data(location)
        except GlanceError as error:
            LOG.error("Data of image %s is left in store %s: %s", image.id, location.store, error)
