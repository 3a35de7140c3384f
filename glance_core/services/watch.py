"""The thread that looks for work to recover."""

import logging
import threading
import time
from collections.abc import Callable

from glance_core.errors import GlanceError
from glance_core.model.lease import Lease
from glance_core.runtime.parts import Parts
from glance_core.services.recovery import Recovery

LOG = logging.getLogger(__name__)
LONGEST_PAUSE = 5


class Watch:
    def __init__(self, parts: Parts, recovery: Callable[[], Recovery]) -> None:
        self._parts, self._recovery = parts, recovery
        self._thread: threading.Thread | None = None
        self._starting, self._closed = threading.Lock(), threading.Event()

    def start(self) -> None:
        with self._starting:
            is_running = self._thread is not None and self._thread.is_alive()  # no thread outlives a fork
            if not is_running and not self._closed.is_set():
                self._thread = threading.Thread(target=self._watch, name="recovery", daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread is not None:
            self._thread.join(LONGEST_PAUSE)

    def _watch(self) -> None:
        """A lease must be seen expired twice running: when the database returns, live workers renew in between."""
        seconds = self._parts.leases.seconds
        suspects: set[Lease] = set()
        next_sweep = 0.0
        while not self._closed.wait(min(seconds / 4, LONGEST_PAUSE)):
            try:
                began = time.monotonic()
                expired = set(self._parts.repository.leases.expired())
                was_prompt = time.monotonic() - began < seconds / 4
                due, suspects = expired & suspects if was_prompt else set(), expired
                self._recovery().recover(due)
                if time.monotonic() >= next_sweep:
                    self._recovery().sweep_staging()
                    next_sweep = time.monotonic() + seconds
            except Exception as error:
                suspects = set()
                LOG.warning("Recovery has to wait: %s", error, exc_info=not isinstance(error, GlanceError))
