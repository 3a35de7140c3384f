"""The record of a piece of background work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from glance_core.model.values import identifier


class TaskStatus(StrEnum):
    PENDING = "pending"
    PROCESSING = "processing"
    SUCCESS = "success"
    FAILURE = "failure"


@dataclass(frozen=True, kw_only=True)
class Task:
    """The record of an import or an added location. One that has ended is kept until `expires_at`.

    `bytes_done` and `bytes_total` count the pass over the data that is running, or the last one. They are brought
    up to date every second, and at the end. The total is None while it is not known.
    """

    id: str
    type: str
    status: TaskStatus
    owner: str
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None
    image_id: str | None = None
    user_id: str | None = None
    request_id: str | None = None
    input: Mapping[str, object] | None = field(default=None, repr=False)
    result: Mapping[str, object] | None = None
    message: str = ""
    bytes_done: int = 0
    bytes_total: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in (TaskStatus.SUCCESS, TaskStatus.FAILURE)


TaskId = Task | UUID | str


def id_of_task(task: TaskId) -> str:
    return task.id if isinstance(task, Task) else identifier("A task", task)
