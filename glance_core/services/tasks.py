"""Reading the records of background work."""

from glance_core.errors import Invalid, NotFound
from glance_core.model import values
from glance_core.model.query import Order, Page, total_order
from glance_core.model.task import Task, TaskStatus
from glance_core.services.base import Service

SORT_KEYS = ("created_at", "updated_at", "expires_at", "id", "type", "status", "owner")


class Tasks(Service):
    """Admins see every task, and others their own project's. A task is gone once it has expired."""

    def get(self, task_id: str) -> Task:
        self._access.require("tasks_api_access", {})
        task = self._visible(task_id)
        if task is None:
            raise NotFound(f"No task found with ID {values.quoted(task_id)}.")
        return task

    def page(
        self,
        *,
        type: str | None = None,
        status: str | None = None,
        owner: str | None = None,
        image_id: str | None = None,
        sort: Order = (),
        marker: str | None = None,
        limit: int | None = None,
    ) -> Page[Task]:
        self._access.require("tasks_api_access", {})
        if status is not None:
            values.one_of("status", status, TaskStatus)
        order, size = total_order(sort, SORT_KEYS), self._page_size(limit)
        after = None if marker is None else self._visible(marker)
        if marker is not None and after is None:
            raise Invalid(f"The marker {values.quoted(marker)} is not the id of a task.")
        if not self._access.viewer.is_admin:
            if self._caller.project_id is None or owner not in (None, self._caller.project_id):
                return Page([], None)
            owner = self._caller.project_id
        asked = {"type": type, "status": status, "owner": owner, "image_id": image_id}
        equal = {name: value for name, value in asked.items() if value is not None}
        repository = self._parts.repository
        tasks = repository.tasks.find(equal, order=order, after=after, limit=size, now=repository.now())
        return Page(tasks, tasks[-1].id if tasks and len(tasks) == size else None)

    def of_image(self, image_id: str) -> list[Task]:
        """The tasks that worked on an image, oldest first. Whoever may get the image may ask."""
        image, repository = self._access.image(image_id), self._parts.repository
        order = total_order([("created_at", "asc")], SORT_KEYS)
        tasks = repository.tasks.find({"image_id": image.id}, order=order, after=None, limit=None, now=repository.now())
        return [task for task in tasks if self._sees(task)]

    def _visible(self, task_id: str) -> Task | None:
        task = self._parts.repository.tasks.get(task_id, now=self._parts.repository.now())
        return task if task is not None and self._sees(task) else None

    def _sees(self, task: Task) -> bool:
        return self._access.viewer.is_admin or task.owner == self._caller.project_id
