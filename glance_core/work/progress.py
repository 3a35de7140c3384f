"""How far a running task has come, and whether it should go on."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Self

from glance_core import ports
from glance_core.errors import Conflict, GlanceError
from glance_core.model import imports as importing
from glance_core.model.lease import Work
from glance_core.runtime.assembly import Parts
from glance_core.runtime.leases import Hold
from glance_core.runtime.stream import CHUNK_SIZE
from glance_core.runtime.threads import Stop

REPORT_SECONDS = 1


class Progress:
    """Inside its `with` block a thread writes the task's message, which also keeps its lock from going stale."""

    def __init__(self, parts: Parts, hold: Hold, stop: Stop) -> None:
        self._parts, self._hold, self._stop = parts, hold, stop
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

    def watching(self, stream: ports.Stream, total: int | None) -> Iterator[bytes]:
        self._done, self._total, self._has_news = 0, total, True
        while piece := stream.read(CHUNK_SIZE):
            self.advance(len(piece))
            yield piece

    def advance(self, size: int = 0) -> None:
        self._done, self._has_news = self._done + size, True
        self._hold.check()
        if self._stop.reason:
            raise Conflict(self._stop.reason)

    def _report_until_ended(self) -> None:
        while not self._ended.wait(REPORT_SECONDS):
            if self._has_news:
                self._has_news = False
                with suppress(GlanceError):  # the transfer can outlast a restart of the database
                    self._report()

    def _report(self) -> None:
        lease = self._hold.lease
        if lease.work is not Work.TASK:
            image = self._parts.images.get(str(lease.image_id))
            if image is None:
                self._stop.reason = "The image was deleted."
            elif not importing.is_held(image, lease.id):
                self._stop.reason = "Another task has taken over the image."
        total = "" if self._total is None else f" of {self._total}"
        message = f"Copied {self._done}{total} bytes"
        self._parts.repository.tasks.update(
            lease.id, lambda task: task if task.has_ended else replace(task, message=message)
        )
