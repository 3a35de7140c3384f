"""Work under a lease: writing to the stores, and undoing it, whether its own worker does that or another."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from glance_core import ports
from glance_core.errors import GlanceError, NotFound, StoreUnavailable
from glance_core.model import import_lock, rollback
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location
from glance_core.model.lease import WITH_TASK, Lease, LeaseLost, Work
from glance_core.runtime.leases import Hold
from glance_core.services.stored_data import StoredData
from glance_core.work.store_writers import Delivery

LOG = logging.getLogger(__name__)
TAKEOVERS_BEFORE_GIVING_UP_ON_A_STORE = 5


class Leased(StoredData):
    @contextmanager
    def _copying(self, image: Image, store_id: str) -> Iterator[tuple[Hold, Image, Delivery]]:
        """Hold the image's import lock and a lease, to write a copy with no task. Raise `Conflict` if it is busy.

        Feed `delivery.begin(...)`, call `delivery.commit()`, and record `delivery.committed` with `hold.change(...)`.
        On leaving the block, or after a crash, whatever was committed and not recorded is deleted.
        """

        def lock(current: Image, lease: Lease) -> Image:
            if current.status not in lifecycle.WITH_DATA:
                raise NotFound(f"Image {current.id} is {current.status} and has no data.")
            return import_lock.acquire(current, lease.id)

        hold, image = self._parts.leases.take_with(Work.COPY, image.id, lock, stores=[store_id])
        with hold:
            delivery = Delivery(self._parts.stores, self._caller, hold, all_or_nothing=True)
            try:
                with delivery:
                    yield hold, image, delivery
            finally:
                self._try_to_undo(hold, delivery.committed)

    def _try_to_undo(self, hold: Hold, committed: Sequence[Location] = ()) -> bool:
        """For a request that has an error of its own to raise. Return whether the image was found deleted."""
        try:
            return self._undo(hold, committed) is None
        except LeaseLost:
            pass  # the last write went through after all, or another worker has undone it
        except GlanceError as error:
            LOG.warning("Image %s will be restored when its lease runs out: %s", hold.lease.image_id, error)
        return False

    def _undo(self, hold: Hold, committed: Sequence[Location] = (), failed_stores: Sequence[str] = ()) -> Image | None:
        """Remove the work's data, and only then free the image: from then on its name may be another attempt's.

        This ends the lease, unless the work has a task to end first. It returns None if the image was deleted.
        """
        hold.confirm()
        lease, staging = hold.lease, self._parts.staging
        image = self._parts.images.get(str(lease.image_id))
        is_ours = image is None or rollback.is_at_work(image, lease)
        if not lease.is_done:
            if lease.takeovers and is_ours:
                committed = self._abandon_attempt(lease)
            self._delete_unrecorded(lease, committed)
        if lease.work in (Work.STAGE, Work.IMPORT):
            staging.discard_attempt(str(lease.image_id), lease.attempt_id)
            if (is_ours or lease.is_done) and self._has_staged_file(str(lease.image_id)):
                staging.discard(staging.path(str(lease.image_id)))

        has_task = lease.work in WITH_TASK
        if image is not None and is_ours:
            failed = (failed_stores or lease.stores) if self._parts.stores.are_named else ()
            with suppress(NotFound):
                change = partial(rollback.rolled_back, lease=lease, failed_stores=failed)
                self._announce("image.update", image := hold.change(change) if has_task else hold.finish(change))
                return image
            image = None
        if not has_task:
            hold.end()
        return image

    def _abandon_attempt(self, lease: Lease) -> list[Location]:
        """Have the stores drop the partial data of a worker that is gone, and return what it may have committed."""
        attempt = ports.Write(caller=self._caller, image_id=str(lease.image_id), attempt_id=lease.attempt_id)
        stores, committed = self._parts.stores, []
        for store_id in lease.stores:
            with self._with_patience(lease):
                if store_id not in stores.backends:
                    raise StoreUnavailable(f"This node has no store {store_id}.")
                if isinstance(driver := stores.backends[store_id].driver, ports.Recoverable):
                    found = driver.abandon(attempt)
                    committed += [stores.label(each, store_id) for each in found if store_id in lease.committing]
        return committed

    def _delete_unrecorded(self, lease: Lease, committed: Sequence[Location]) -> None:
        if not committed:
            return
        recorded = self._recorded_urls(str(lease.image_id))
        for location in committed:
            if location.url not in recorded:
                with self._with_patience(lease):
                    self._delete_data(location)

    def _has_staged_file(self, image_id: str) -> bool:
        """Not if the file of that name is the image's stored data."""
        staging = self._parts.staging
        return os.path.lexists(staging.path(image_id)) and not staging.is_among(image_id, self._recorded_urls(image_id))

    def _recorded_urls(self, image_id: str) -> set[str]:
        recorded, cipher = self._parts.repository.leases.recorded_urls(image_id), self._parts.cipher
        return {cipher.decrypt(url) for url in recorded} if cipher else recorded

    @contextmanager
    def _with_patience(self, lease: Lease) -> Iterator[None]:
        """A store that fails is left for the next takeover, but cannot hold up the image for ever."""
        try:
            yield
        except Exception as error:
            if lease.takeovers < TAKEOVERS_BEFORE_GIVING_UP_ON_A_STORE:
                raise
            LOG.error("Data of image %s may be left; run glance-manage store check. %s", lease.image_id, error)
