"""The records of background work, and the older kind of import that is started as a task."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from glance_core.errors import Invalid, NotFound
from glance_core.images.api import Images
from glance_core.model import edits, values
from glance_core.model.lease import Work
from glance_core.model.query import Order, Page, total_order
from glance_core.model.task import Task, TaskStatus
from glance_core.work.progress import Progress
from glance_core.work.task_runner import Background, Leavings

SORT_KEYS = ("created_at", "updated_at", "expires_at", "id", "type", "status", "owner")


class Tasks(Background):
    """Admins see every task, and others their own project's. A task is gone once it has expired."""

    def get(self, task_id: str) -> Task:
        self._access.require("tasks_api_access", {})
        task = self._visible(task_id)
        if task is None:
            raise NotFound(f"No task found with ID {values.quoted(task_id)}.")
        return task

    def wait(self, task_id: str, timeout: float | None = None) -> Task:
        """Return a task of the caller's project once it has ended, or as it is after `timeout` seconds."""
        deadline, pause = time.monotonic() + (float("inf") if timeout is None else timeout), 0.005
        while True:
            task = self._visible(task_id)
            if task is None:
                raise NotFound(f"No task found with ID {values.quoted(task_id)}.")
            if task.has_ended or time.monotonic() >= deadline:
                return task
            time.sleep(pause := min(pause * 1.5, 0.5))

    def create(self, type: str, input: Mapping[str, Any]) -> Task:
        """Start a task of type `import`, which makes an image of `image_properties` with the data at `import_from`."""
        self._access.require_writer()
        self._access.require("tasks_api_access", {})
        if type != "import":
            raise Invalid(f"Only a task of type import can be created, not one of type {values.quoted(type)}.")
        if not isinstance(input, Mapping) or not isinstance(input.get("image_properties"), Mapping):
            raise Invalid("The input needs import_from, and an object as image_properties.")
        self._parts.downloader.check(url := input.get("import_from"))
        properties = dict(input["image_properties"])
        fields = {name: properties.pop(name) for name in (*edits.FIELDS, "id") if name in properties}
        # As in Glance, an admin's image has no owner unless the input gives one.
        owner = None if self._access.viewer.is_admin else self._caller.project_id
        fields = {"disk_format": "qcow2", "container_format": "bare", "owner": owner, **fields}

        def run(progress: Progress, _: Leavings) -> None:
            images = Images(self._parts, self._access)
            with closing(self._parts.downloader.open(str(url), progress.advance)) as file:
                image = images.create(properties=properties, **fields)
                hold.save(replace(hold.lease, image_id=image.id))
                images.upload(image.id, progress.watching(file, file.size), size=file.size)

        task = self._new_task(type, None, input)
        hold = self._record(task, Work.TASK)
        return self._launch(task, hold, run)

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
