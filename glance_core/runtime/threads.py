"""Threads and other resources that must not cross a fork."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

JOIN_SECONDS = 5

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
