"""A background thread that a server starts in each of its workers."""

import threading
from collections.abc import Callable

GOODBYE_SECONDS = 5


class Daemon:
    """`work` runs until the event that it is given is set."""

    def __init__(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self._name, self._work = name, work
        self._thread: threading.Thread | None = None
        self._starting, self._closed = threading.Lock(), threading.Event()

    def start(self) -> None:
        """Cheap to repeat."""
        with self._starting:
            is_running = self._thread is not None and self._thread.is_alive()  # no thread outlives a fork
            if not is_running and not self._closed.is_set():
                self._thread = threading.Thread(target=self._work, args=[self._closed], name=self._name, daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread is not None:
            self._thread.join(GOODBYE_SECONDS)
