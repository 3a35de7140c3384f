"""Running a task: its record, its lease and its hold on the image."""

import logging
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from glance_core.errors import GlanceError, Invalid, NotFound, Unavailable
from glance_core.model import import_lock, values
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Image, Location
from glance_core.model.lease import LeaseLost, Work
from glance_core.model.redaction import redacted_document
from glance_core.model.task import Task, TaskStatus
from glance_core.runtime.leases import Hold
from glance_core.runtime.threads import Stop
from glance_core.work.progress import Progress
from glance_core.work.undo import Leased

LOG = logging.getLogger(__name__)
MAX_MESSAGE_LENGTH = 4000


@dataclass
class Leavings:
    """What a task's work notes on its way, for the case that it fails."""

    committed: Sequence[Location] = ()
    failed_stores: Collection[str] = ()


class Background(Leased):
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
        if holder is None or any(each.work is Work.COPY for each in self._parts.repository.leases.of_image(image.id)):
            return None
        return holder if import_lock.is_stale(self._parts.repository.tasks.get(holder, now=now), now=now) else None

    def _record(self, task: Task, work: Work, stores: Sequence[str] = ()) -> Hold:
        """The lease first: a task without one would stay pending for ever after a crash."""
        hold = self._parts.leases.take(work, task.image_id, id=task.id, stores=stores)
        with hold.kept_unless_failing():
            try:
                self._parts.repository.tasks.add(task)
                hold.confirm()
            except Invalid:
                hold.end()
                raise
            except LeaseLost:  # perhaps before there was a task for the taker to end
                self._parts.repository.tasks.update(task.id, _never_ran)
                raise
        return hold

    def _claim(self, hold: Hold, take_lock: Callable[[Image], Image], stale_holder: str | None) -> Image:
        """Take the lock, once the task is recorded: a lock whose task is missing counts as stale."""
        with hold.kept_unless_failing():
            try:
                image = hold.change(take_lock)
            except Unavailable:
                raise  # it may have gone through, and then the lease has to stay
            except GlanceError:
                self._parts.repository.tasks.update(hold.lease.id, _never_ran)
                hold.end()
                raise
            self._announce("image.update", image)
            if stale_holder is not None:
                with suppress(NotFound):
                    self._end_task(stale_holder, TaskStatus.FAILURE, "It fell silent, and another task took over.")
        return image

    def _launch(self, task: Task, hold: Hold, work: Callable[[Progress, Leavings], None]) -> Task:
        """Run `work` in the background. It marks its lease as done; if it raises, it is undone."""

        def run(stop: Stop) -> None:
            leavings, failure = Leavings(), None
            with hold:
                try:
                    with suppress(Unavailable):
                        self._announce("task.processing", self._parts.repository.tasks.update(task.id, _processing))
                    with Progress(self._parts, hold, stop) as progress:
                        work(progress, leavings)
                except Exception as error:
                    failure = _logged_cause(task, error)
                try:
                    self._conclude(hold, failure, leavings)
                except LeaseLost:
                    pass
                except Exception as error:
                    is_bug = not isinstance(error, GlanceError)
                    LOG.error("Task %s will be ended when its lease runs out: %s", task.id, error, exc_info=is_bug)

        with hold.kept_unless_failing():
            self._announce("task.create", task)
            self._announce("task.run", task)
            self._parts.jobs.submit(task.id, run)
        return task

    def _conclude(self, hold: Hold, failure: str | None, leavings: Leavings | None = None) -> None:
        """Undo a task's work unless it turns out to be done, then end the task, and last its lease."""
        if failure is not None and hold.lease.work is Work.TASK:
            self._remove_own_image(hold)
        elif failure is not None:
            leavings = leavings or Leavings()
            self._undo(hold, leavings.committed, list(leavings.failed_stores))
        with suppress(NotFound):  # the worker died before it could record the task
            if failure is None or hold.lease.is_done:
                self._end_task(hold.lease.id, TaskStatus.SUCCESS, "", {"image_id": hold.lease.image_id})
            else:
                self._end_task(hold.lease.id, TaskStatus.FAILURE, failure)
        hold.end()

    def _remove_own_image(self, hold: Hold) -> None:
        """An older kind of task leaves no image behind, unless that has its data."""

        def remove_if_empty(image: Image) -> Image:
            return image if image.status in lifecycle.WITH_DATA else lifecycle.remove(image, keep_data=False)

        hold.confirm()
        if hold.lease.image_id is not None:
            with suppress(NotFound):
                if (image := hold.change(remove_if_empty)).status in lifecycle.WITH_DATA:
                    hold.save(replace(hold.lease, is_done=True))
                else:
                    self._announce("image.delete", image)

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


def _logged_cause(task: Task, error: Exception) -> str:
    if not isinstance(error, GlanceError):
        LOG.error("Task %s failed", task.id, exc_info=error)
        return f"An unexpected {type(error).__name__} occurred; see the service's log."
    LOG.warning("Task %s failed: %s", task.id, " ".join([str(error), *getattr(error, "__notes__", ())]))
    return str(error)


def _never_ran(task: Task) -> Task:
    """It expires at once."""
    return replace(task, status=TaskStatus.FAILURE, expires_at=task.created_at)


def _processing(task: Task) -> Task:
    return task if task.has_ended else replace(task, status=TaskStatus.PROCESSING)
