"""Threads and other resources that must not cross a fork."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

JOIN_SECONDS = 5
STOP_SECONDS = 10

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """Holds one `factory()` for each process, made on first use.

    A server forks after it has made its plugins, and a child can use neither its parent's threads nor its connections.
    """

    def __init__(self, factory: Callable[[], Value]) -> None:
        self._factory = factory
        # A child keeps its parent's value, whose finaliser might close a shared socket, and never touches its lock.
        self._values: dict[int, Value] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> Value:
        """Return this process's value. If the factory raises, the next call tries again."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._values:
                self._values[pid] = self._factory()
            return self._values[pid]

    def pop(self) -> Value | None:
        """Forget this process's value and return it, so that it can be closed. Return None if there is none."""
        return self._values.pop(os.getpid(), None)


class BackgroundThread:
    """Runs `work` on one thread in each process that starts it. `work` ends when the event that it gets is set."""

    def __init__(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self._name, self._work, self._closed = name, work, threading.Event()
        self._thread = PerProcess(self._new_thread)

    def start(self) -> None:
        """Start the thread, unless this process has done so."""
        if not self._closed.is_set():
            self._thread.get()

    def ask_to_stop(self) -> None:
        self._closed.set()

    def close(self) -> None:
        self.ask_to_stop()
        if (thread := self._thread.pop()) and thread is not threading.current_thread():
            thread.join(JOIN_SECONDS)

    def _new_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._work, args=[self._closed], name=self._name, daemon=True)
        thread.start()
        return thread


class Stop:
    """A request to a task to end early, with the reason."""

    reason: str | None = None


class TaskPool:
    """The threads on which one process runs its tasks."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="task")
        self._unfinished: dict[str, tuple[Future[None], Stop]] = {}
        self._lock = threading.Lock()
        self.is_draining = False

    def submit(self, task_id: str, work: Callable[[Stop], None]) -> None:
        def run() -> None:
            try:
                work(stop)
            finally:
                with self._lock:
                    del self._unfinished[task_id]

        stop = Stop()
        with self._lock:
            self._unfinished[task_id] = (self._pool.submit(run), stop)

    def stop(self, task_id: str, reason: str, *, even_if_waiting: bool = True) -> bool:
        """Ask a task to end, and give it a moment to let go of its data. Return whether it was running here."""
        with self._lock:
            future, stop = self._unfinished.get(task_id, (None, Stop()))
        is_running = future is not None and future.running()
        if is_running or even_if_waiting:
            stop.reason = reason
        if future is not None and is_running:
            wait([future], STOP_SECONDS)
        return is_running

    def drain(self, seconds: float | None) -> None:
        """Wait for every task. Those that outlast `seconds` are stopped, and roll themselves back."""
        with self._lock:
            tasks, self.is_draining = list(self._unfinished.values()), True
        try:
            wait([future for future, _ in tasks], seconds)
        finally:
            for _, stop in tasks:
                stop.reason = "The service was shut down."
            self._pool.shutdown()
