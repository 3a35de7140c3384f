"""Where an image's data lies: the API for services, and removing one copy."""

import logging
from contextlib import closing
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, Forbidden, Invalid, NotFound, StoreUnavailable
from glance_core.locations.edits import LocationEdits
from glance_core.model import imports as importing
from glance_core.model import locations as rules
from glance_core.model import rollback, values
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Content, Image, Location, Status
from glance_core.model.lease import Work
from glance_core.model.task import Task
from glance_core.runtime.leases import Hold
from glance_core.work.ingest import Intake
from glance_core.work.progress import Progress
from glance_core.work.task_runner import Background, Leavings

LOG = logging.getLogger(__name__)


class Locations(Background, LocationEdits):
    def list(self, image_id: str) -> list[Location]:
        return list(self._shown(self._access.image(image_id, "fetch_image_location")).locations)

    def add(
        self, image_id: str, url: str, *, os_hash_algo: str | None = None, os_hash_value: str | None = None
    ) -> Task:
        """Make a queued image of data that is already in a store, in the background.

        With a hash, the image becomes active once the data is found to match it. Without, it becomes active
        at once and gets its hashes later. The option do_secure_hash turns the reading off.
        """
        url = values.text("url", url, max_length=8192)
        claimed = _claimed_hash(os_hash_algo, os_hash_value)
        self._access.require_writer()
        image = self._access.image(image_id, "add_image_location")
        if not (self._access.viewer.owns(image) or self._access.viewer.is_admin or self._is_service()):
            raise Forbidden("Only the image's owner, an admin or a service may add a location.")
        stale_holder = self._stale_holder(image)
        importing.check_startable(image, Status.QUEUED, lock_is_stale=stale_holder is not None)
        if not self._is_service() and not (url.startswith("http") and self._parts.stores.accepting(Location(url))):
            raise Forbidden("Only services may add a location, unless it is one of an http store.")
        location = self._accepted(Location(url))

        task = self._new_task(
            "location_import", image.id, {"image_id": image.id, "loc_url": url, "validation_data": claimed}
        )

        def take_lock(current: Image) -> Image:
            current = importing.take_lock(current, task.id, Status.QUEUED, stale_holder=stale_holder)
            return current if current.status is Status.IMPORTING else lifecycle.move(current, Status.IMPORTING)

        hold = self._record(task, Work.LOCATION)
        image = self._claim(hold, take_lock, stale_holder)
        if stale_holder is not None:
            self._parts.staging.discard(self._parts.staging.path(image.id))
        return self._launch(task, hold, partial(self._run_location, hold, image, location, claimed))

    def remove(self, image_id: str, store_id: str) -> None:
        """Delete the image's copy in one store. The last copy stays."""
        stores = self._parts.stores
        if not stores.are_named:
            raise NotFound("This site has a single store, with no id.")
        if store_id not in stores.backends:
            raise Conflict(f"This node has no store {values.quoted(store_id)}.")
        image = self._access.image_to_change(image_id, "get_image_location")
        self._access.image(image_id, "delete_image_location")
        if image.status is not Status.ACTIVE:
            raise Conflict(f"A copy can be removed only from an active image, and this one is {image.status}.")
        if len(image.locations) == 1:
            raise Forbidden("This is the image's only copy; delete the image itself.")
        location = next((each for each in image.locations if stores.id_of(each) == store_id), None)
        if location is None:
            raise NotFound(f"Image {image.id} has no copy in store {store_id}.")
        # The record first: under its lock, two removals cannot take the last two copies.
        self._change(image, partial(rules.remove, url=location.url))
        self._delete_or_restore(image, [location])

    def _run_location(
        self, hold: Hold, image: Image, location: Location, claimed: dict[str, str], progress: Progress, _: Leavings
    ) -> None:
        settings, task_id = self._parts.settings, hold.lease.id
        algorithm = claimed.get("os_hash_algo", settings.hashing_algorithm)

        def change(*, status: Status | None = None, is_last: bool, **fields: object) -> None:
            def apply(current: Image) -> Image:
                importing.check_held(current, task_id)
                current = replace(current, **fields)  # type: ignore[arg-type]
                current = current if status is None else lifecycle.move(current, status)
                if is_last:
                    return rollback.without_location_task(current, task_id)
                return importing.with_properties(current, {importing.HASH_HOST: self._parts.staging.node})

            self._announce("image.update", hold.change(apply, is_done=is_last))

        size = self._measured(image, location)
        attached = {"size": size, "locations": (location,)}
        if not settings.hashes_locations:
            change(status=Status.ACTIVE, is_last=True, **attached, **claimed)
            return
        if claimed:
            # Glance shows a read-only location while it is checked, and still after it has failed.
            is_read_only = not isinstance(self._parts.stores.holder(location).driver, ports.WritableStore)
            change(is_last=False, locations=(location,) if is_read_only else ())
        else:
            # An algorithm with no value tells clients that the hash is on its way.
            change(status=Status.ACTIVE, is_last=False, os_hash_algo=algorithm, **attached)
        content = self._hashed(location, size, algorithm, claimed.get("os_hash_value"), progress)
        hashes = {"checksum": content.checksum, "os_hash_algo": algorithm, "os_hash_value": content.os_hash_value}
        change(status=Status.ACTIVE if claimed else None, is_last=True, **hashes, **(attached if claimed else {}))

    def _hashed(
        self, location: Location, size: int, algorithm: str, claimed: str | None, progress: Progress
    ) -> Content:
        digests = {algorithm: claimed} if claimed else {}
        intake = Intake(declared_size=size, digests=digests, ceiling=self._size_cap(), hash_algorithm=algorithm)
        driver, attempts_left = self._parts.stores.holder(location).driver, self._parts.settings.hash_attempts
        while True:
            try:
                with closing(driver.open(location.url, ports.Read(caller=self._caller))) as reader:
                    return intake.run(progress.watching(reader, size), [])
            except StoreUnavailable as error:
                if (attempts_left := attempts_left - 1) <= 0:
                    raise
                LOG.warning("Hashing starts again: %s", error)


def _claimed_hash(algorithm: str | None, value: str | None) -> dict[str, str]:
    if algorithm is None and value is None:
        return {}
    algorithm = values.one_of("os_hash_algo", algorithm, rules.HASH_ALGORITHMS)
    if value is None or not rules.is_digest(algorithm, value):
        raise Invalid(f"os_hash_value must be a {algorithm} digest in hex, not {values.quoted(value)}.")
    return {"os_hash_algo": algorithm, "os_hash_value": value.lower()}
