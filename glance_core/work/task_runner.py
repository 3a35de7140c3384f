"""Running a task: its record, its lease, its import lock, its thread and its progress.

A use case calls `new_task`, `save_task`, `lock_image` if the image exists, and `run_in_background`, in this order.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Self

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, Invalid, NotFound, Unavailable, one_line
from glance_core.log import get_logger
from glance_core.model import import_lock, imports, values
from glance_core.model.image import Image
from glance_core.model.lease import LeaseLost, Work, refuse_during_removal
from glance_core.model.redaction import redacted_document
from glance_core.model.task import Task, TaskStatus
from glance_core.ports.repository import Terms, served_project
from glance_core.runtime.leases import Hold
from glance_core.runtime.stopping import stopped_by
from glance_core.runtime.stream import CHUNK_SIZE
from glance_core.runtime.task_pool import PooledTask
from glance_core.work.admission import ingest_memory
from glance_core.work.call import Call
from glance_core.work.store_writers import StoreWriters
from glance_core.work.undo import undo, undo_legacy_task

LOG = get_logger(__name__)
MAX_MESSAGE_LENGTH = 4000
REPORT_SECONDS = 1
IMAGE_DELETED = "The image was deleted."


def new_task(call: Call, kind: str, image_id: str | None, request: Mapping[str, object]) -> Task:
    """Make a pending task, with the secrets in its request hidden. It is not saved yet."""
    caller = call.caller
    if caller.project_id is None:
        raise Invalid("A task needs a caller with a project.")
    now = call.repository.now()
    return Task(
        id=str(uuid.uuid4()),
        type=kind,
        status=TaskStatus.PENDING,
        owner=caller.project_id,
        created_at=now,
        updated_at=now,
        image_id=image_id,
        user_id=caller.user_id and caller.user_id[:64],
        request_id=caller.request_id and caller.request_id[:64],
        input=redacted_document(values.document("The request", request)),
    )


def stale_lock_holder(call: Call, image: Image) -> str | None:
    """Return the id of the task that holds the image's import lock, if the lock may be taken from it."""
    holder, now = import_lock.holder(image), call.repository.now()
    if holder is None or any(each.work is Work.COPY for each in call.repository.leases.of_image(image.id)):
        return None
    return holder if import_lock.is_stale(call.repository.tasks.get(holder, now=now), now=now) else None


def save_task(call: Call, task: Task, work: Work, stores: Sequence[str] = ()) -> Hold:
    """Save the task and take its lease."""
    if call.assembly.task_pool.get().is_draining:
        raise Unavailable("The service is shutting down.")
    # The lease comes first: after a crash, a task without one would stay pending for ever.
    hold = call.leases.take(work, task.image_id, id=task.id, stores=stores)
    with hold.kept_unless_failing():
        try:
            call.repository.tasks.add(task)
            hold.confirm()
        except Invalid:
            hold.end()
            raise
        except LeaseLost:  # perhaps before there was a task for the taker to end
            call.repository.tasks.update(task.id, _never_ran)
            raise
    return hold


def lock_image(call: Call, hold: Hold, take_lock: Callable[[Image], Image], stale_holder: str | None) -> Image:
    """Take the import lock for a saved task. A lock whose task is not saved would count as stale."""
    with hold.kept_unless_failing():
        try:
            image = hold.change(take_lock, Terms(check_leases=partial(refuse_during_removal, stores=hold.lease.stores)))
        except Unavailable:
            raise  # it may have gone through, and then the lease has to stay
        except GlanceError:
            call.repository.tasks.update(hold.lease.id, _never_ran)
            hold.end()
            raise
        call.announce("image.update", image)
        if stale_holder is not None:
            with suppress(NotFound):
                save_outcome(call, stale_holder, TaskStatus.FAILURE, "It fell silent, and another task took over.")
    return image


def run_in_background(
    call: Call, task: Task, hold: Hold, work: Callable[["Progress"], None], writers: StoreWriters | None = None
) -> None:
    """Run `work` on a thread, and then end the task. If `work` raises, it is undone, with what `writers` committed."""

    def run(pooled: PooledTask) -> None:
        served_project.set(task.owner)
        failure, progress = None, Progress(call, hold, pooled)
        with hold:
            try:
                progress.advance()
                with suppress(Unavailable):
                    call.announce("task.processing", call.repository.tasks.update(task.id, _processing))
                with progress, stopped_by(progress.advance), pooled.reserving(progress.advance):
                    work(progress)
            except Exception as error:
                failure = _logged_cause(task, error)
            try:
                end_task(call, hold, failure, writers, progress)
            except LeaseLost:
                pass
            except Exception as error:
                is_bug = not isinstance(error, GlanceError)
                LOG.error("Task %s will be ended when its lease runs out: %s", task.id, error, exc_info=is_bug)

    with hold.kept_unless_failing():
        call.announce("task.create", task)
        call.announce("task.run", task)
        call.assembly.task_pool.get().submit(task.id, task.owner, ingest_memory(call, hold.lease.stores, None), run)


def end_task(
    call: Call, hold: Hold, failure: str | None, writers: StoreWriters | None = None, progress: "Progress | None" = None
) -> None:
    """Undo a failed task's work unless it turns out to be done, then save the outcome, and last end the lease."""
    if failure is not None and hold.lease.work is Work.TASK:
        undo_legacy_task(call, hold)
    elif failure is not None:
        undo(call, hold, writers)
    with suppress(NotFound):  # the worker died before it could save the task
        if failure is None or hold.lease.is_done:
            save_outcome(call, hold.lease.id, TaskStatus.SUCCESS, "", {"image_id": hold.lease.image_id}, progress)
        else:
            save_outcome(call, hold.lease.id, TaskStatus.FAILURE, failure, None, progress)
    hold.end()


class Progress:
    """Counts a running task's bytes, and raises when the task should stop.

    Inside its `with` block a thread writes the count to the task's message, which also keeps its lock from going stale.
    """

    def __init__(self, call: Call, hold: Hold, task: PooledTask) -> None:
        self._repository, self._hold, self._task = call.repository, hold, task
        self._done = 0
        self._total: int | None = None
        self._has_news, self._ended = False, threading.Event()
        self._reporter = threading.Thread(target=self._report_until_ended, name="progress", daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._reporter.join()

    def counted(self, task: Task) -> Task:
        """Return the task with the bytes done so far, and their total."""
        return replace(task, bytes_done=self._done, bytes_total=self._total)

    def watching(self, stream: ports.Stream, total: int | None) -> Iterator[bytes]:
        """Yield the stream's bytes, counting them from 0."""
        self._done, self._total, self._has_news = 0, total, True
        while piece := stream.read(CHUNK_SIZE):
            self.advance(len(piece))
            yield piece
        self._total = self._done

    def advance(self, size: int = 0) -> None:
        """Count more bytes, and raise if the task should stop."""
        self._done, self._has_news = self._done + size, True
        self._hold.check()
        if self._task.stop_reason:
            raise Conflict(self._task.stop_reason)

    def _report_until_ended(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            if self._has_news:
                self._has_news = False
                with suppress(GlanceError):  # the transfer can outlast a restart of the database
                    self._report()

    def _report(self) -> None:
        lease = self._hold.lease
        if lease.work is not Work.TASK:
            image = self._repository.images.get(str(lease.image_id))
            if image is None:
                self._task.stop_reason = IMAGE_DELETED
            elif not imports.is_held(image, lease.id):
                self._task.stop_reason = "Another task has taken over the image."
        total = "" if self._total is None else f" of {self._total}"
        message = f"Copied {self._done}{total} bytes"
        self._repository.tasks.update(
            lease.id, lambda task: task if task.has_ended else replace(self.counted(task), message=message)
        )


def save_outcome(
    call: Call,
    task_id: str,
    status: TaskStatus,
    message: str,
    result: Mapping[str, object] | None = None,
    progress: Progress | None = None,
) -> None:
    """End a task, unless it has ended."""
    lifetime = timedelta(hours=call.settings.task_time_to_live)
    message = values.made_storable(message[:MAX_MESSAGE_LENGTH])

    def end(task: Task) -> Task:
        if task.has_ended:
            return task
        task = progress.counted(task) if progress else task
        return replace(task, status=status, message=message, result=result, expires_at=task.updated_at + lifetime)

    ended = call.repository.tasks.update(task_id, end)
    if ended.status is status:
        call.announce(f"task.{status}", ended)


def _logged_cause(task: Task, error: Exception) -> str:
    if not isinstance(error, GlanceError):
        LOG.error("Task %s failed", task.id, exc_info=error)
        return f"An unexpected {type(error).__name__} occurred; see the service's log."
    LOG.warning("Task %s failed: %s", task.id, one_line(error))
    return str(error)


def _never_ran(task: Task) -> Task:
    """Fail the task and have it expire at once, so that nobody sees it."""
    return replace(task, status=TaskStatus.FAILURE, expires_at=task.created_at)


def _processing(task: Task) -> Task:
    return task if task.has_ended else replace(task, status=TaskStatus.PROCESSING)
