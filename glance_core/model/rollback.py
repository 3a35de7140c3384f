"""What becomes of an image's record when the work under a lease fails."""

from collections.abc import Iterable

from glance_core.model import import_lock
from glance_core.model import imports as importing
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Status
from glance_core.model.lease import Lease, Work

_STATUS_DURING = {Work.UPLOAD: Status.SAVING, Work.STAGE: Status.UPLOADING}


def is_at_work(image: Image, lease: Lease) -> bool:
    """Does the record still show this work? If not, the image may be in other hands."""
    if lease.work in _STATUS_DURING:
        return image.status is _STATUS_DURING[lease.work]
    return importing.is_held(image, lease.id)


def rolled_back(image: Image, lease: Lease, failed_stores: Iterable[str]) -> Image:
    if not is_at_work(image, lease):
        return image
    if lease.work in _STATUS_DURING:
        return lifecycle.move(image, Status.QUEUED)
    if lease.work is Work.IMPORT:
        return importing.fail(image, lease.id, failed_stores)
    if lease.work is Work.LOCATION:
        return without_location_task(image, lease.id)
    return import_lock.release(image, lease.id)


def without_location_task(image: Image, task_id: str) -> Image:
    """End the task's hold, and take back what it promised and did not deliver. The data is never ours to delete."""
    if image.status is Status.IMPORTING:
        image = lifecycle.move(image, Status.QUEUED)
    image = importing.with_properties(importing.without_unfinished_work(image), {importing.STAGE_HOST: None})
    return import_lock.release(image, task_id)
