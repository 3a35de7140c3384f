"""The threads on which one process runs its tasks, each when its project's turn has come."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress

from glance_core.runtime.budget import Budget, room_of, turns_of
from glance_core.runtime.reservation import reserving_for
from glance_core.runtime.turns import Checkpoint, Turn

STOP_SECONDS = 10


class PooledTask:
    """A task as its pool knows it. `stop_reason` asks it to end early."""

    def __init__(self, pool: "TaskPool", task_id: str, project: str, memory: int, work: "TaskWork") -> None:
        self.id, self.work, self.ended, self._pool = task_id, work, threading.Event(), pool
        self.turn = Turn(project, "import", memory, lambda: pool.threads.submit(pool.run, self))
        self.stop_reason: str | None = None
        self.is_running = False

    def reserving(self, checkpoint: Checkpoint) -> AbstractContextManager[None]:
        """Return the block in which `reserve_memory` counts for this task."""
        return reserving_for(self._pool.turns, self.turn, checkpoint)


TaskWork = Callable[[PooledTask], None]


class TaskPool:
    """Runs tasks. One that waits has no thread, and if it is stopped it ends on the thread that stops it."""

    def __init__(self, budget: Budget) -> None:
        self.turns = turns_of(budget)
        self.threads = ThreadPoolExecutor(room_of(budget).imports, thread_name_prefix="task")
        self._unfinished: dict[str, PooledTask] = {}
        self.is_draining = False
        _POOLS[self] = os.getpid()

    def submit(self, task_id: str, project: str, memory: int, work: TaskWork) -> None:
        task = self._unfinished[task_id] = PooledTask(self, task_id, project, memory, work)
        self.turns.ask(task.turn)

    def run(self, task: PooledTask) -> None:
        task.is_running = True
        try:
            task.work(task)
        finally:
            del self._unfinished[task.id]
            self.turns.end(task.turn)
            task.ended.set()

    def stop(self, task_id: str, reason: str, *, even_if_waiting: bool = True, seconds: float = STOP_SECONDS) -> bool:
        """Ask a task to end, and give it `seconds` to let go of its data. Return whether it was running here."""
        task = self._unfinished.get(task_id)
        if task is None or not (task.is_running or even_if_waiting):
            return False
        task.stop_reason, was_running = reason, task.is_running
        if self.turns.withdraw(task.turn):
            self.run(task)
        task.ended.wait(seconds)
        return was_running

    def drain(self, seconds: float | None) -> None:
        """Wait for every task. Those that outlast `seconds` are stopped, and roll themselves back."""
        self.is_draining, began = True, time.monotonic()
        try:
            for task in self._unfinished.copy().values():
                task.ended.wait(None if seconds is None else max(began + seconds - time.monotonic(), 0))
        finally:
            left = self._unfinished.copy().values()
            for task in left:
                task.stop_reason = "The service was shut down."
            for task in left:
                if self.turns.withdraw(task.turn):
                    self.run(task)
            for task in left:
                task.ended.wait()
            self.threads.shutdown()


_POOLS: weakref.WeakKeyDictionary[TaskPool, int] = weakref.WeakKeyDictionary()  # each with its process


def _drain_before_exit() -> None:
    """Finish the tasks of services that nobody has closed.

    By the time of `atexit`, every `ThreadPoolExecutor` refuses work, a plugin's or a library's too, and from Python
    3.12 no thread starts. threading's own hooks run earlier, and the last one first, so this precedes the executors'.
    """
    for pool, process in list(_POOLS.items()):
        if process == os.getpid():
            pool.drain(None)


with suppress(RuntimeError):  # imported while the interpreter ends
    threading._register_atexit(_drain_before_exit)  # type: ignore[attr-defined]
