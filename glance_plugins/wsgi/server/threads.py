"""The threads on which a worker serves its connections."""

import _thread
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class Threads:
    """A pool, like `ThreadPoolExecutor`, whose `submit` does not wait for a new thread to start.

    In a busy process that wait takes many milliseconds, and in a burst every later connection would stand behind it.
    Only the main loop may call it.
    """

    def __init__(self, most: int) -> None:
        self._most, self._idle = most, threading.Semaphore(0)
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any] | None] = SimpleQueue()
        self._ended: list[threading.Event] = []

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, function, argument))
        if not self._idle.acquire(blocking=False) and len(self._ended) < self._most:
            ended = threading.Event()
            try:
                _thread.start_new_thread(_start, (threading.Thread(target=self._work, args=[ended]), ended))
            except RuntimeError:  # a limit on processes; one of the threads that there are takes the job
                return future
            self._ended.append(ended)
        return future

    def shutdown(self, wait: bool = True) -> None:
        for _ in self._ended:
            self._jobs.put(None)
        for ended in self._ended if wait else ():
            ended.wait()

    def _work(self, ended: threading.Event) -> None:
        while job := self._jobs.get():
            future, function, argument = job
            try:
                future.set_result(function(argument))
            except BaseException as error:
                future.set_exception(error)
            del job, future, function, argument
            self._idle.release()
        ended.set()


def _start(thread: threading.Thread, ended: threading.Event) -> None:
    try:
        thread.start()
    except RuntimeError:
        ended.set()
