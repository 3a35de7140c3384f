"""The image state machine. Each transition returns a new image, or raises."""

from collections.abc import Mapping
from dataclasses import replace

from glance_core.errors import Forbidden, Invalid, InvalidTransition
from glance_core.model.image import Content, Image, Location, Status, with_content

TRANSITIONS: Mapping[Status, set[Status]] = {
    Status.QUEUED: {Status.SAVING, Status.UPLOADING, Status.IMPORTING, Status.ACTIVE, Status.DELETED},
    Status.SAVING: {Status.ACTIVE, Status.KILLED, Status.QUEUED, Status.DELETED},
    Status.UPLOADING: {Status.IMPORTING, Status.QUEUED, Status.DELETED},
    Status.IMPORTING: {Status.ACTIVE, Status.QUEUED, Status.DELETED},
    Status.ACTIVE: {Status.DEACTIVATED, Status.PENDING_DELETE, Status.DELETED},
    Status.DEACTIVATED: {Status.ACTIVE, Status.DELETED},
    Status.KILLED: {Status.DELETED},
    Status.PENDING_DELETE: {Status.ACTIVE, Status.DELETED},
    Status.DELETED: set(),
}
IN_FLIGHT = (Status.SAVING, Status.UPLOADING, Status.IMPORTING)
WITH_DATA = (Status.ACTIVE, Status.DEACTIVATED)
REMOVED = (Status.DELETED, Status.PENDING_DELETE)


def missing_formats(image: Image) -> list[str]:
    return [name for name in ("disk_format", "container_format") if not getattr(image, name)]


def without_rejected_location(image: Image) -> Image:
    """Drop the location that a queued image still shows after its data failed a check. It must not join good data."""
    return replace(image, locations=()) if image.status is Status.QUEUED and image.checksum is None else image


def move(image: Image, status: Status, *, only_from: Status | None = None) -> Image:
    """Change the status. `only_from` makes it a compare-and-swap, for work that began earlier."""
    if status not in TRANSITIONS[image.status] or only_from not in (None, image.status):
        # Cinder and Tempest look for these words.
        raise InvalidTransition(f"Image status transition from {image.status} to {status} is not allowed.")
    takes_data = status in (Status.SAVING, Status.IMPORTING, Status.ACTIVE)
    is_empty = image.status in (Status.QUEUED, Status.UPLOADING, Status.IMPORTING)
    if takes_data and is_empty and (missing := missing_formats(image)):
        raise Invalid(f"Set {' and '.join(missing)} on the image before it takes data.")
    if status is Status.QUEUED:
        return replace(image, status=status, size=None, virtual_size=None)
    if status in IN_FLIGHT:
        image = without_rejected_location(image)
    return replace(image, status=status)


def begin_upload(image: Image) -> Image:
    return move(image, Status.SAVING)


def finish_upload(image: Image, content: Content, location: Location) -> Image:
    active = move(image, Status.ACTIVE, only_from=Status.SAVING)
    return replace(with_content(active, content), locations=(*image.locations, location))


def check_same_content(image: Image, content: Content) -> None:
    """Refuse data that differs from what is already recorded for the image."""
    for name in ("size", "checksum", "os_hash_value"):
        recorded, measured = getattr(image, name), getattr(content, name)
        if recorded not in (None, measured):
            raise Invalid(f"The {name} of the data is {measured}, but the image records {recorded}.")


def set_activation(image: Image, status: Status) -> Image:
    """Deactivate or reactivate. To repeat either is no error."""
    if image.status not in WITH_DATA:
        verb = "reactivated" if status is Status.ACTIVE else "deactivated"
        raise Forbidden(f"An image that is {image.status} cannot be {verb}.")
    return image if image.status is status else move(image, status)


def check_deletable(image: Image) -> None:
    if image.protected:
        raise Forbidden(f"Image {image.id} is protected and cannot be deleted.")


def remove(image: Image, *, keep_data: bool) -> Image:
    """Delete the record. With `keep_data`, accepted data waits for the scrubber and can be restored."""
    if keep_data and image.locations and image.status in WITH_DATA:
        # Not through `move`: a deactivated image must be deletable under delayed delete too.
        return replace(image, status=Status.PENDING_DELETE)
    return move(image, Status.DELETED)
