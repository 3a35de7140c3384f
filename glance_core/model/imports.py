"""What staging, an import and an added location do to an image's record, from their start to either end."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from glance_core.errors import Conflict
from glance_core.model import import_lock, state_machine
from glance_core.model.image import Content, Image, Location, Status, with_content

IMPORTING_TO = "os_glance_importing_to_stores"
FAILED = "os_glance_failed_import"
STAGE_HOST = "os_glance_stage_host"
HASH_HOST = "os_glance_hash_op_host"


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One task's hold on an image. `stores` is empty in the single-store config style."""

    task_id: str
    starts_from: Status
    stores: Sequence[str] = ()

    @property
    def is_copy(self) -> bool:
        return self.starts_from is Status.ACTIVE


def with_properties(image: Image, changes: Mapping[str, str | None]) -> Image:
    """Set properties of the service's own; None removes one."""
    kept = {name: value for name, value in image.properties.items() if name not in changes}
    return replace(image, properties=kept | {name: value for name, value in changes.items() if value is not None})


def is_staged(image: Image) -> bool:
    return image.status is Status.UPLOADING and image.size is not None


def counts_as_staged(image: Image) -> bool:
    """Return whether `Usage.staged_bytes` has the image's size. As in Glance, it does while a copy is made."""
    return image.status in (Status.UPLOADING, Status.IMPORTING) or bool(image.properties.get(IMPORTING_TO))


def begin_stage(image: Image, *, is_lost: bool) -> Image:
    """Make the image `uploading`. One that has been staged may start again if that data `is_lost`."""
    if not (is_lost and is_staged(image)):
        image = state_machine.move(image, Status.UPLOADING)
    return with_properties(replace(image, size=None), {STAGE_HOST: None})


def finish_stage(image: Image, size: int, node: str | None) -> Image:
    """Record the staged data's size and node. The size is what tells a whole stage from one that still runs."""
    if image.status is not Status.UPLOADING:
        raise Conflict(f"The image became {image.status} while its data was staged.")
    return with_properties(replace(image, size=size), {STAGE_HOST: node})


def check_startable(image: Image, starts_from: Status, *, lock_is_stale: bool) -> None:
    # A task that died left the image `importing`. Whoever takes its lock takes over from there.
    was_stranded = lock_is_stale and image.status is Status.IMPORTING and starts_from is not Status.ACTIVE
    if image.status is not starts_from and not was_stranded:
        raise Conflict(f"This needs an image that is {starts_from}, and the image is {image.status}.")
    if starts_from is Status.UPLOADING and image.size is None:
        raise Conflict("The image's data has not been staged completely.")
    if missing := state_machine.missing_formats(image):
        raise Conflict(f"Set {' and '.join(missing)} on the image first.")


def without_unfinished_work(image: Image) -> Image:
    """Take back what a task that will not go on has promised, and a location that it had yet to check."""
    if image.status is Status.IMPORTING and image.checksum is None:
        image = replace(image, locations=())
    if image.os_hash_value is None:
        image = replace(image, os_hash_algo=None)
    return with_properties(image, {HASH_HOST: None, IMPORTING_TO: "" if IMPORTING_TO in image.properties else None})


def without_task(image: Image, task_id: str) -> Image:
    """Release the lock for work that cannot do so itself, because its image is or was deleted."""
    if not is_held(image, task_id):
        return image
    return import_lock.release(without_unfinished_work(image), task_id)


def take_lock(image: Image, task_id: str, starts_from: Status, *, stale_holder: str | None) -> Image:
    check_startable(image, starts_from, lock_is_stale=stale_holder is not None)
    image = import_lock.acquire(image, task_id, stale_holder=stale_holder)
    return image if stale_holder is None else without_unfinished_work(image)


def begin(image: Image, claim: Claim, *, stale_holder: str | None) -> Image:
    image = take_lock(image, claim.task_id, claim.starts_from, stale_holder=stale_holder)
    if claim.starts_from is Status.QUEUED:
        image = replace(image, size=None)
    if not claim.is_copy and image.status is not Status.IMPORTING:
        image = state_machine.move(image, Status.IMPORTING)
    failed = _listed(image, FAILED) - set(claim.stores)
    return with_properties(image, {IMPORTING_TO: _joined(claim.stores), FAILED: _joined(failed)})


def is_held(image: Image, task_id: str) -> bool:
    return import_lock.holder(image) == task_id


def check_held(image: Image, task_id: str) -> None:
    if not is_held(image, task_id):
        raise Conflict("Another task has taken over the image.")


def succeed(
    image: Image, claim: Claim, content: Content, locations: Sequence[Location], failed: Iterable[str]
) -> Image:
    check_held(image, claim.task_id)
    if claim.is_copy:
        content = replace(content, virtual_size=image.virtual_size)
    else:
        image = state_machine.move(image, Status.ACTIVE, only_from=Status.IMPORTING)
    image = replace(with_content(image, content), locations=(*image.locations, *locations))
    return _end(image, claim.task_id, set(failed).intersection(claim.stores))


def fail(image: Image, task_id: str, failed: Iterable[str]) -> Image:
    if image.status is Status.IMPORTING:
        image = state_machine.move(image, Status.QUEUED)
    return _end(image, task_id, failed)


def end_location_task(image: Image, task_id: str) -> Image:
    """Release the lock of a task that adds a location, and take back what it promised and did not deliver."""
    if image.status is Status.IMPORTING:
        image = state_machine.move(image, Status.QUEUED)
    return import_lock.release(with_properties(without_unfinished_work(image), {STAGE_HOST: None}), task_id)


def without_unsafe_location(image: Image, url: str) -> Image:
    """Take back a location whose data has proved unsafe. An image that it alone made active is `queued` again."""
    image = replace(image, locations=tuple(each for each in image.locations if each.url != url))
    is_empty = image.status in state_machine.WITH_DATA and not image.locations
    return replace(image, status=Status.QUEUED, size=None) if is_empty else image


def _end(image: Image, task_id: str, failed: Iterable[str]) -> Image:
    all_failed = _listed(image, FAILED) | set(failed)
    image = with_properties(image, {IMPORTING_TO: "", FAILED: _joined(all_failed), STAGE_HOST: None})
    return import_lock.release(image, task_id)


def _listed(image: Image, name: str) -> set[str]:
    return set((image.properties.get(name) or "").split(",")) - {""}


def _joined(stores: Iterable[str]) -> str:
    return ",".join(sorted(stores))
