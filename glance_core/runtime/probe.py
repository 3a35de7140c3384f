"""`Probe`: asking something that may be slow, or may hang, on behalf of callers that cannot wait."""

import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Generic, TypeVar

from glance_core.errors import Unavailable
from glance_core.runtime.threads import PerProcess

Value = TypeVar("Value")


class Probe(Generic[Value]):
    """Calls `ask` on a thread, once at a time in each process, and keeps its answer or error for `keep_seconds`.

    A call that hangs is not repeated until it has ended, so it costs one thread however many callers come.
    """

    def __init__(self, ask: Callable[[], Value], *, keep_seconds: float, wait_seconds: float) -> None:
        self._ask, self._keep_seconds, self._wait_seconds = ask, keep_seconds, wait_seconds
        self._lock = PerProcess(threading.Lock)
        self._latest: PerProcess[list[_Asking[Value]]] = PerProcess(list)  # empty, or the last call

    def start(self) -> Callable[[], Value]:
        """Begin a call, unless one runs or has just ended. Return a function that waits for its answer.

        That raises the call's error, or `Unavailable` once the call is `wait_seconds` old.
        """
        with self._lock.get():
            latest = self._latest.get()
            if not latest or time.monotonic() >= latest[0].ended_at + self._keep_seconds:
                latest[:] = [_Asking(self._ask, self._wait_seconds)]
            return latest[0].answer


class _Asking(Generic[Value]):
    """One call."""

    def __init__(self, ask: Callable[[], Value], seconds: float) -> None:
        self._seconds, self._due_at, self.ended_at = seconds, time.monotonic() + seconds, float("inf")
        self._has_ended = threading.Event()
        self._failure: tuple[BaseException, TracebackType | None] | None = None
        threading.Thread(target=self._run, args=[ask], name="probe", daemon=True).start()

    def answer(self) -> Value:
        if not self._has_ended.wait(max(self._due_at - time.monotonic(), 0)):
            raise Unavailable(f"It did not answer within {self._seconds:g} s.")
        if self._failure:
            error, traceback = self._failure
            raise error.with_traceback(traceback)  # or each caller would add its frames to it
        return self._value

    def _run(self, ask: Callable[[], Value]) -> None:
        try:
            self._value = ask()
        except Exception as error:
            self._failure = (error, error.__traceback__)
        except SystemExit:
            self._failure = (Unavailable("It tried to end the process."), None)
        self.ended_at = time.monotonic()
        self._has_ended.set()
