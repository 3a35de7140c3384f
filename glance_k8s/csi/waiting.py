"""Polling with a deadline."""

import random
import time

from glance_core.errors import StoreUnavailable


class DeadlineExceeded(StoreUnavailable):
    pass


class Deadline:
    def __init__(self, seconds: float, awaited: str) -> None:
        self._seconds, self._awaited, self._start = seconds, awaited, time.monotonic()

    def pause(self, cause: str) -> None:
        """Sleep before the next poll, longer as time passes. Once the time is up, raise and name the cause."""
        if (waited := time.monotonic() - self._start) > self._seconds:
            raise DeadlineExceeded(f"The CSI store waited {self._seconds:g} s for {self._awaited}: {cause}.")
        time.sleep(min(max(waited / 8, 0.08), 2) * random.uniform(0.7, 1.3))
