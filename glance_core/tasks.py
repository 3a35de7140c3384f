"""`session.tasks`: reading the records of background work. `work/task_runner.py` writes them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from glance_core.errors import Invalid, NotFound, quoted
from glance_core.imports.legacy_task import start_legacy_task
from glance_core.model import values
from glance_core.model.image import ImageId, id_of_image
from glance_core.model.query import Page, Sort, total_order
from glance_core.model.task import Task, TaskId, TaskStatus, id_of_task
from glance_core.work.call import Call

SORT_KEYS = ("created_at", "updated_at", "expires_at", "id", "type", "status", "owner")


class ImageTasks(list[Task]):
    """One page of an image's tasks. Give `next_marker` as the marker to get older ones; it is None at the end."""

    def __init__(self, tasks: Iterable[Task], next_marker: str | None) -> None:
        super().__init__(tasks)
        self.next_marker = next_marker


class Tasks:
    """The tasks that one caller can see: its project's, or for an admin all. A task is gone once it has expired."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def get(self, task_id: TaskId) -> Task:
        self._call.access.require("tasks_api_access", {})
        return self._found(task_id)

    def wait(self, task_id: TaskId, timeout: float | None = None) -> Task:
        """Return a task of the caller's project once it has ended, or as it is after `timeout` seconds."""
        deadline, pause = time.monotonic() + (float("inf") if timeout is None else timeout), 0.005
        while True:
            task = self._found(task_id)
            if task.has_ended or time.monotonic() >= deadline:
                return task
            time.sleep(pause := min(pause * 1.5, 0.5))

    def create(self, type: str, input: Mapping[str, Any]) -> Task:
        """Start a task of type `import`, which makes an image of `image_properties` with the data at `import_from`."""
        return start_legacy_task(self._call, type, input)

    def page(
        self,
        *,
        type: str | None = None,
        status: str | None = None,
        owner: str | None = None,
        image_id: ImageId | None = None,
        sort: Sort = (),
        marker: TaskId | None = None,
        limit: int | None = None,
    ) -> Page[Task]:
        self._call.access.require("tasks_api_access", {})
        if status is not None:
            values.one_of("status", status, TaskStatus)
        order, size = total_order(sort, SORT_KEYS), self._call.page_size(limit)
        after = None if marker is None else self._visible(marker)
        if marker is not None and after is None:
            raise Invalid(f"The marker {quoted(id_of_task(marker))} is not the id of a task.")
        if not self._call.access.viewer.is_admin:
            if self._call.caller.project_id is None or owner not in (None, self._call.caller.project_id):
                return Page([], None)
            owner = self._call.caller.project_id
        asked = {
            "type": type,
            "status": status,
            "owner": owner,
            "image_id": None if image_id is None else id_of_image(image_id),
        }
        equal = {name: value for name, value in asked.items() if value is not None}
        repository = self._call.repository
        tasks = repository.tasks.find(equal, order=order, after=after, limit=size, now=repository.now())
        return Page(tasks, tasks[-1].id if tasks and len(tasks) == size else None)

    def of_image(self, image_id: ImageId, *, marker: TaskId | None = None, limit: int | None = None) -> ImageTasks:
        """List the latest tasks that worked on an image, `api_limit_max` at most. Whoever may get the image may ask.

        With neither `marker` nor `limit` they come oldest first, so the last is the newest. With either they come
        newest first, as other listings do. In both cases `next_marker` leads to older ones.
        """
        call = self._call
        image, size = (
            call.access.image(image_id),
            call.page_size(call.settings.api_limit_max if limit is None else limit),
        )
        after = None if marker is None else self._visible(marker)
        if marker is not None and (after is None or after.image_id != image.id):
            raise Invalid(f"The marker {quoted(id_of_task(marker))} is not the id of a task of this image.")
        equal = {"image_id": image.id}
        if not call.access.viewer.is_admin:
            if not call.caller.project_id:
                return ImageTasks([], None)
            equal["owner"] = call.caller.project_id
        order = total_order([("created_at", "desc")], SORT_KEYS)
        found = call.repository.tasks.find(equal, order=order, after=after, limit=size + 1, now=call.repository.now())
        tasks = found[:size]
        next_marker = tasks[-1].id if 0 < size < len(found) else None
        return ImageTasks(reversed(tasks) if marker is None and limit is None else tasks, next_marker)

    def _found(self, task_id: TaskId) -> Task:
        if (task := self._visible(task_id)) is None:
            raise NotFound(f"No task found with ID {quoted(id_of_task(task_id))}.")
        return task

    def _visible(self, task_id: TaskId) -> Task | None:
        self._call.assembly.check_open()
        task = self._call.repository.tasks.get(id_of_task(task_id), now=self._call.repository.now())
        return task if task is not None and self._sees(task) else None

    def _sees(self, task: Task) -> bool:
        return self._call.access.viewer.is_admin or task.owner == self._call.caller.project_id
