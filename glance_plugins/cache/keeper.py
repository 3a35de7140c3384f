"""The cache's background work: fetching queued images, pruning and cleaning."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from glance_core import Glance, Image, PerProcess, Status
from glance_core.errors import GlanceError, Invalid, Unavailable
from glance_plugins.cache.cache import Cache, logging_failure

LOG = logging.getLogger(__name__)
ROUND_SECONDS = 60.0
_STOP_SECONDS = 10


class Keeper:
    """Runs the cache's background work on one thread in each process, started on first use."""

    def __init__(self, cache: Cache, glance: Glance) -> None:
        self._cache, self._glance = cache, glance
        self._wanted: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = PerProcess(self._new_thread)
        self._closed = False

    def start(self) -> None:
        if not self._closed:
            self._thread.get()

    def fetch_soon(self, image_id: str) -> None:
        self._wanted.put(image_id)
        self.start()

    def close(self) -> None:
        """Stop the thread. An image that is half fetched stays in the queue."""
        self._closed = True
        self._wanted.put(None)
        if thread := self._thread.pop():
            thread.join(_STOP_SECONDS)

    def _new_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._run, name="cache-keeper", daemon=True)
        thread.start()
        return thread

    def _run(self) -> None:
        next_round = time.monotonic() + ROUND_SECONDS
        while not self._closed:
            with suppress(queue.Empty):
                if image_id := self._wanted.get(timeout=max(next_round - time.monotonic(), 0)):
                    with _logging_any_error(), logging_failure(f"fetch image {image_id}"):
                        self._fetch(image_id)
            if time.monotonic() >= next_round and not self._closed:
                with _logging_any_error():
                    self._make_round()
                next_round = time.monotonic() + ROUND_SECONDS

    def _make_round(self) -> None:
        with logging_failure("prune and clean"):
            self._cache.prune()
            self._cache.clean()
        if self._wanted.empty():
            with logging_failure("read its queue"):
                for image_id, marker in self._cache.folder.queue.contents().items():
                    if time.time() - marker.st_mtime >= ROUND_SECONDS:
                        self._wanted.put(image_id)

    def _fetch(self, image_id: str) -> None:
        """Fetch a queued image. It stays in the queue only if a later attempt may do better."""
        folder = self._cache.folder
        try:
            if folder.queue.holds(image_id) and (folder.cached.holds(image_id) or self._attempt(image_id)):
                folder.queue.remove(image_id)
        except Unavailable:
            raise
        except GlanceError:
            folder.queue.remove(image_id)
            raise

    def _attempt(self, image_id: str) -> bool:
        """Download an image into the cache. Return whether the attempt came to an end, good or bad."""
        images = self._glance.as_admin().images
        image = images.get(image_id)
        check_fetchable(self._cache, image)
        # Claimed first, so that the download below passes the cache by.
        if (writer := self._cache.open_writer(image)) is None:
            return False
        try:
            with images.download(image.id) as data:
                while writer.is_open and (chunk := data.read1()):
                    if self._closed:
                        return False
                    writer.write(chunk)
            writer.finish()
        finally:
            writer.abort()
        return True


@contextmanager
def _logging_any_error() -> Iterator[None]:
    """Keep the thread alive through an unexpected error, since a process starts it only once."""
    try:
        yield
    except Exception:
        LOG.exception("The cache's background work failed.")


def check_fetchable(cache: Cache, image: Image) -> None:
    reason = cache.why_uncacheable(image) if image.status is Status.ACTIVE else f"it is {image.status}, not active"
    if reason:
        raise Invalid(f"Image {image.id} cannot be cached: {reason}.")
