"""Running a task: its record, its hold on the image, and its progress."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, Invalid, NotFound, Unavailable
from glance_core.model import import_lock, importing, values
from glance_core.model.image import Image
from glance_core.model.task import Task, TaskStatus
from glance_core.model.urls import redacted_document
from glance_core.runtime.jobs import Stop
from glance_core.runtime.parts import Parts
from glance_core.runtime.stream import CHUNK_SIZE
from glance_core.services.stored_data import StoredData

LOG = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 5
MAX_MESSAGE_LENGTH = 4000


class Progress:
    """Keeps a running task's record fresh, so that its lock does not go stale, and tells it when to stop."""

    def __init__(self, parts: Parts, task: Task, stop: Stop) -> None:
        self._parts, self._task, self._stop = parts, task, stop
        self._done = 0
        self._total: int | None = None
        self._next_beat = time.monotonic() + HEARTBEAT_SECONDS

    def watching(self, stream: ports.Stream, total: int | None) -> Iterator[bytes]:
        self._done, self._total = 0, total
        while piece := stream.read(CHUNK_SIZE):
            self.advance(len(piece))
            yield piece

    def advance(self, size: int = 0) -> None:
        self._done += size
        if self._stop.reason:
            raise Conflict(self._stop.reason)
        if time.monotonic() >= self._next_beat:
            with suppress(Unavailable):  # the transfer can outlast a restart of the database
                self._beat()
            self._next_beat = time.monotonic() + HEARTBEAT_SECONDS

    def _beat(self) -> None:
        if self._task.image_id is not None:
            image = self._parts.images.get(self._task.image_id)
            if image is None:
                raise Conflict("The image was deleted.")
            importing.check_held(image, self._task.id)
        total = "" if self._total is None else f" of {self._total}"
        message = f"Copied {self._done}{total} bytes"
        self._parts.repository.tasks.update(
            self._task.id, lambda task: task if task.has_ended else replace(task, message=message)
        )


class Background(StoredData):
    def _new_task(self, kind: str, image_id: str | None, request: Mapping[str, object]) -> Task:
        if self._caller.project_id is None:
            raise Invalid("A task needs a caller with a project.")
        now = self._parts.repository.now()
        return Task(
            id=str(uuid.uuid4()),
            type=kind,
            status=TaskStatus.PENDING,
            owner=self._caller.project_id,
            created_at=now,
            updated_at=now,
            image_id=image_id,
            user_id=self._caller.user_id and self._caller.user_id[:64],
            request_id=self._caller.request_id and self._caller.request_id[:64],
            input=redacted_document(values.document("The request", request)),
        )

    def _stale_holder(self, image: Image) -> str | None:
        """The task that holds the image's import lock, if the lock may be taken from it."""
        holder, now = import_lock.holder(image), self._parts.repository.now()
        if holder is None:
            return None
        return holder if import_lock.is_stale(self._parts.repository.tasks.get(holder, now=now), now=now) else None

    def _claim(self, task: Task, image: Image, take_lock: Callable[[Image], Image], stale_holder: str | None) -> Image:
        """Record the task, then take the lock: a lock whose task is missing counts as stale."""
        tasks = self._parts.repository.tasks
        tasks.add(task)
        try:
            image = self._change(image, take_lock)
        except GlanceError:
            # It never ran, so it expires at once.
            tasks.update(task.id, lambda each: replace(each, status=TaskStatus.FAILURE, expires_at=each.created_at))
            raise
        if stale_holder is not None:
            with suppress(NotFound):
                self._end_task(stale_holder, TaskStatus.FAILURE, "It fell silent, and another task took over.")
        return image

    def _launch(self, task: Task, work: Callable[[Progress], str]) -> Task:
        """Run `work` in the background. It returns the id of its image, and cleans up after itself."""

        def run(stop: Stop) -> None:
            try:
                with suppress(Unavailable):
                    self._announce("task.processing", self._parts.repository.tasks.update(task.id, _processing))
                try:
                    image_id = work(Progress(self._parts, task, stop))
                except GlanceError as error:
                    LOG.warning("Task %s failed: %s", task.id, " ".join([str(error), *getattr(error, "__notes__", ())]))
                    self._end_task(task.id, TaskStatus.FAILURE, str(error))
                except Exception as error:
                    LOG.exception("Task %s failed", task.id)
                    message = f"An unexpected {type(error).__name__} occurred; see the service's log."
                    self._end_task(task.id, TaskStatus.FAILURE, message)
                else:
                    self._end_task(task.id, TaskStatus.SUCCESS, "", {"image_id": image_id})
            except Exception:
                LOG.exception("The end of task %s could not be recorded", task.id)

        self._announce("task.create", task)
        self._announce("task.run", task)
        self._parts.jobs.submit(task.id, run)
        return task

    def _end_task(
        self, task_id: str, status: TaskStatus, message: str, result: Mapping[str, object] | None = None
    ) -> None:
        lifetime = timedelta(hours=self._parts.settings.task_hours)
        message = values.made_storable(message[:MAX_MESSAGE_LENGTH])

        def end(task: Task) -> Task:
            if task.has_ended:
                return task
            return replace(task, status=status, message=message, result=result, expires_at=task.updated_at + lifetime)

        ended = self._parts.repository.tasks.update(task_id, end)
        if ended.status is status:
            self._announce(f"task.{status}", ended)


def _processing(task: Task) -> Task:
    return task if task.has_ended else replace(task, status=TaskStatus.PROCESSING)
