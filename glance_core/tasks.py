"""`session.tasks`: reading the records of background work. `work/task_runner.py` writes them."""

import time
from collections.abc import Mapping
from typing import Any

from glance_core.errors import Invalid, NotFound, quoted
from glance_core.imports.legacy_task import start_legacy_task
from glance_core.model import values
from glance_core.model.image import ImageId, id_of_image
from glance_core.model.query import Page, Sort, total_order
from glance_core.model.task import Task, TaskId, TaskStatus, id_of_task
from glance_core.work.call import Call

SORT_KEYS = ("created_at", "updated_at", "expires_at", "id", "type", "status", "owner")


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

    def of_image(self, image_id: ImageId) -> list[Task]:
        """List the tasks that worked on an image, oldest first. Whoever may get the image may ask."""
        image, repository = self._call.access.image(image_id), self._call.repository
        order = total_order([("created_at", "asc")], SORT_KEYS)
        tasks = repository.tasks.find({"image_id": image.id}, order=order, after=None, limit=None, now=repository.now())
        return [task for task in tasks if self._sees(task)]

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
