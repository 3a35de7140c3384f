"""Deleting an image and its data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from glance_core.errors import GlanceError, NotFound
from glance_core.model import import_lock
from glance_core.model import imports as importing
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location, Status
from glance_core.model.lease import Work
from glance_core.runtime.leases import Hold
from glance_core.work.undo import Leased


class Removal(Leased):
    def delete(self, image_id: str) -> None:
        """Delete the record and every copy of the data. If a store refuses, the image stays."""
        image = self._access.image_to_change(image_id, "delete_image")
        lifecycle.check_deletable(image)
        if task_id := import_lock.holder(image):
            self._parts.jobs.stop(task_id, "The image was deleted.")

        if self._parts.settings.delayed_delete:
            if task_id and image.status in lifecycle.WITH_DATA:  # or a restore would bring the lock back
                self._parts.images.update(image.id, partial(importing.without_task, task_id=task_id))
            self._after_removal(self._parts.images.update(image.id, partial(lifecycle.remove, keep_data=True)))
            return
        for location in image.locations:
            self._parts.stores.holder(location)  # refuse before anything is lost
        with self._parts.leases.take(Work.DELETE, image.id) as hold:
            self._delete_under(hold, image)

    def _resume_delete(self, hold: Hold) -> None:
        """Some of the data may be gone, so there is no way but forward."""
        image = self._parts.images.get(str(hold.lease.image_id))
        if image is None:
            hold.end()
            return
        with suppress(NotFound):
            self._delete_under(hold, image)

    def _delete_under(self, hold: Hold, image: Image) -> None:
        """The data first, and the record once it names no copy that is left: one may be added in between."""
        gone: list[Location] = []

        def remove(current: Image) -> Image:
            if any(each not in gone for each in current.locations):
                raise _MoreCopies(current)
            return lifecycle.remove(current, keep_data=False)

        while True:
            self._delete_copies(hold, [each for each in image.locations if each not in gone], gone)
            try:
                self._after_removal(hold.finish(remove))
                return
            except _MoreCopies as more:
                image = more.image
            except NotFound:
                hold.end()
                raise

    def _delete_copies(self, hold: Hold, locations: Sequence[Location], gone: list[Location]) -> None:
        """If a store refuses the caller, the record keeps just the copies that are still there."""
        for location in locations:
            try:
                with self._with_patience(hold.lease):
                    self._delete_data(location)
            except GlanceError:
                if not hold.lease.takeovers:
                    with suppress(NotFound):
                        if gone:
                            self._announce("image.update", hold.change(partial(_without, gone=gone)))
                    hold.end()
                raise
            gone.append(location)

    def _after_removal(self, removed: Image) -> None:
        if removed.status is Status.DELETED:
            self._parts.staging.discard(self._parts.staging.path(removed.id))
        self._announce("image.delete", removed)


class _MoreCopies(Exception):
    def __init__(self, image: Image) -> None:
        self.image = image


def _without(image: Image, gone: Sequence[Location]) -> Image:
    return replace(image, locations=tuple(each for each in image.locations if each not in gone))
