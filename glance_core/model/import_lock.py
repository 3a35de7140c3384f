"""The import lock: a property that names the one task allowed to bring data to an image."""

from dataclasses import replace
from datetime import datetime, timedelta

from glance_core.errors import Conflict
from glance_core.model.image import Image
from glance_core.model.task import Task, TaskStatus

LOCK = "os_glance_import_task"
STALE_AFTER = timedelta(minutes=60)


def holder(image: Image) -> str | None:
    return image.properties.get(LOCK)


def is_stale(task: Task | None, *, now: datetime) -> bool:
    """Return whether the lock may be taken from this task. One that still waits for a thread gets twice as long."""
    if task is None:
        return True
    return now - task.updated_at >= STALE_AFTER * (2 if task.status is TaskStatus.PENDING else 1)


def acquire(image: Image, task_id: str, *, stale_holder: str | None = None) -> Image:
    """Take the lock if it is free, or still held by the task that the caller found stale."""
    if holder(image) not in (None, stale_holder):
        raise Conflict(f"Image has active task {holder(image)}; wait for it to end.")
    return replace(image, properties={**image.properties, LOCK: task_id})


def release(image: Image, task_id: str) -> Image:
    """Free the lock, unless another task has taken it since."""
    if holder(image) != task_id:
        return image
    return replace(image, properties={name: value for name, value in image.properties.items() if name != LOCK})
