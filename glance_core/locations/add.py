"""Adding a location in the background, and hashing its data. Nova and Cinder use this for data that they wrote."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from glance_core import ports
from glance_core.errors import Forbidden, Invalid, InvalidImageData, StoreUnavailable, quoted
from glance_core.locations.checks import accepted, check_safety, checked_size
from glance_core.log import get_logger
from glance_core.model import imports, state_machine, values
from glance_core.model.image import Content, Image, ImageId, Location, Status
from glance_core.model.integrity import fast_digest_of
from glance_core.model.lease import Work
from glance_core.model.locations import HASH_ALGORITHMS, is_digest
from glance_core.model.task import Task
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call
from glance_core.work.ingest import StreamChecks, declared_formats
from glance_core.work.quota import Allowance, size_cap
from glance_core.work.task_runner import Progress, lock_image, new_task, run_in_background, save_task, stale_lock_holder

LOG = get_logger(__name__)

Result = TypeVar("Result")


def add_location(call: Call, image_id: ImageId, url: str, algorithm: str | None, digest: str | None) -> Task:
    url, claimed, access = values.text("url", url, max_length=8192), _claimed_hash(algorithm, digest), call.access
    access.require_writer()
    image = access.image(image_id, "add_image_location")
    if not (access.viewer.owns(image) or access.viewer.is_admin or access.is_service):
        raise Forbidden("Only the image's owner, an admin or a service may add a location.")
    stale_holder = stale_lock_holder(call, image)
    imports.check_startable(image, Status.QUEUED, lock_is_stale=stale_holder is not None)
    if not access.is_service and not (url.startswith("http") and call.stores.accepting(Location(url))):
        raise Forbidden("Only services may add a location, unless it is one of an http store.")
    location = accepted(call, Location(url))

    def take_lock(current: Image) -> Image:
        current = imports.take_lock(current, task.id, Status.QUEUED, stale_holder=stale_holder)
        return current if current.status is Status.IMPORTING else state_machine.move(current, Status.IMPORTING)

    recorded = {"image_id": image.id, "loc_url": url, "validation_data": claimed}
    task = new_task(call, "location_import", image.id, recorded)
    hold = save_task(call, task, Work.LOCATION)
    image = lock_image(call, hold, take_lock, stale_holder)
    if stale_holder is not None:
        with hold.kept_unless_failing():
            call.staging.discard_staged(image.id, hold.fence)
    run_in_background(call, task, hold, partial(_attach, call, hold, image, location, claimed))
    return task


def _attach(
    call: Call, hold: Hold, image: Image, location: Location, claimed: Mapping[str, Any], progress: Progress
) -> None:
    """Record the location and its hashes. With a claimed hash, the image becomes active only once that is verified."""
    task_id, algorithm = hold.lease.id, claimed.get("os_hash_algo", call.settings.hashing_algorithm)
    terms = Allowance(call, image, copies=1).terms

    def change(*, status: Status | None = None, is_last: bool, **fields: Any) -> None:
        def apply(current: Image) -> Image:
            imports.check_held(current, task_id)
            current = replace(current, **fields)
            current = current if status is None else state_machine.move(current, status)
            if is_last:
                return imports.end_location_task(current, task_id)
            return imports.with_properties(current, {imports.HASH_HOST: call.staging.node})

        call.announce("image.update", hold.change(apply, terms, is_done=is_last))

    hold.save(replace(hold.lease, locations=(location,)))  # so that no other image's delete takes the data
    size = checked_size(call, image, location)
    _retrying(call, partial(check_safety, call, image, location, size))
    attached: dict[str, Any] = {"size": size, "locations": (location,)}
    if not call.settings.do_secure_hash:
        change(status=Status.ACTIVE, is_last=True, **attached, **claimed)
        return
    if claimed:
        # Glance shows a read-only location while it is checked, and still after it has failed.
        is_read_only = not isinstance(call.stores.holder(location).driver, ports.WritableStore)
        change(is_last=False, locations=(location,) if is_read_only else ())
    else:
        # An algorithm with no value tells clients that the hash is on its way.
        change(status=Status.ACTIVE, is_last=False, os_hash_algo=algorithm, **attached)
    try:
        content = _retrying(
            call, partial(_hash, call, image, location, size, algorithm, claimed.get("os_hash_value"), progress)
        )
    except InvalidImageData:
        call.announce("image.update", hold.change(partial(imports.without_unsafe_location, url=location.url)))
        raise
    terms = replace(terms, digest=fast_digest_of(content))
    hashes = {"checksum": content.checksum, "os_hash_algo": algorithm, "os_hash_value": content.os_hash_value}
    change(status=Status.ACTIVE if claimed else None, is_last=True, **hashes, **(attached if claimed else {}))


def _hash(
    call: Call, image: Image, location: Location, size: int, algorithm: str, claimed: str | None, progress: Progress
) -> Content:
    """Read and hash the data. It is inspected again, since its server need not send what it sent before."""
    checks = StreamChecks(
        declared_size=size,
        digests={algorithm: claimed} if claimed else {},
        limit=size_cap(call).check,
        hash_algorithm=algorithm,
        inspection=call.assembly.inspector.begin(replace(declared_formats(image), safety_only=True)),
    )
    with closing(call.stores.holder(location).driver.open(location.url, ports.Read(caller=call.caller))) as reader:
        return checks.run(progress.watching(reader, size), [])


def _retrying(call: Call, read: Callable[[], Result]) -> Result:
    """Try up to `http_retries` times, while the store fails."""
    attempts_left = call.settings.http_retries
    while True:
        try:
            return read()
        except StoreUnavailable as error:
            if (attempts_left := attempts_left - 1) <= 0:
                raise
            LOG.warning("Reading the location starts again: %s", error)


def _claimed_hash(algorithm: str | None, digest: str | None) -> dict[str, str]:
    if algorithm is None and digest is None:
        return {}
    algorithm = values.one_of("os_hash_algo", algorithm, HASH_ALGORITHMS)
    if digest is None or not is_digest(algorithm, digest):
        raise Invalid(f"os_hash_value must be a {algorithm} digest in hex, not {quoted(digest)}.")
    return {"os_hash_algo": algorithm, "os_hash_value": digest.lower()}
