"""The cache's background work: fetching queued images, pruning and cleaning."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from glance_core import Glance, Image, PerProcess, Status, get_logger
from glance_core.errors import GlanceError, Invalid, NotFound, Unavailable
from glance_plugins.cache.cache import Cache, logging_failure
from glance_plugins.cache.folder import unusable

LOG = get_logger(__name__)
ROUND_SECONDS = 60.0
_STOP_SECONDS = 10


class Keeper:
    """Makes the cache's rounds, and fetches images on request, on a thread that each process starts on first use."""

    def __init__(self, cache: Cache, glance: Glance) -> None:
        self._cache, self._glance = cache, glance
        self._wanted: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = PerProcess(self._new_thread)
        self._closed = False

    def fetch_soon(self, image_id: str) -> None:
        self._wanted.put(image_id)
        if not self._closed:
            self._thread.get()

    def make_round(self, checkpoint: Callable[[], None]) -> None:
        """Evict, prune, clean, and fetch what has been queued for a round. Raise `Unavailable` if work is left."""
        try:
            self._evict_deleted(checkpoint)
            self._cache.prune()
            checkpoint()
            self._cache.clean()
            queued = self._cache.folder.queue.contents()
            due = (each for each in queued if time.time() - queued[each].st_mtime >= ROUND_SECONDS)
            self.fetch_all(due, checkpoint)
        except OSError as error:
            raise unusable(error) from error

    def fetch_all(self, image_ids: Iterable[str], checkpoint: Callable[[], None]) -> None:
        """Fetch queued images, one by one. Raise `Unavailable` if any has failed and stays queued."""
        failures = 0
        for image_id in image_ids:
            checkpoint()
            failures += not self._try_to_fetch(image_id, partial(_raises, checkpoint))
            checkpoint()
        if failures:
            raise Unavailable(f"{failures} image(s) could not be fetched into the cache, and stay queued.")

    def close(self) -> None:
        """Stop the thread. An image that is half fetched stays in the queue."""
        self._closed = True
        self._wanted.put(None)
        if thread := self._thread.pop():
            thread.join(_STOP_SECONDS)

    def _evict_deleted(self, checkpoint: Callable[[], None]) -> None:
        """Remove the data of images that were deleted through another node."""
        images = self._glance.as_admin().images
        for image_id in self._cache.folder.cached.contents():
            checkpoint()
            try:
                images.get(image_id)
            except NotFound:
                self._cache.remove(image_id)

    def _new_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._run, name="cache-keeper", daemon=True)
        thread.start()
        return thread

    def _run(self) -> None:
        while (image_id := self._wanted.get()) and not self._closed:
            self._try_to_fetch(image_id, lambda: self._closed)

    def _try_to_fetch(self, image_id: str, must_stop: Callable[[], bool]) -> bool:
        """Fetch an image, and log any error. Return False if it failed and is still queued."""
        with _logging_any_error(), logging_failure(f"fetch image {image_id}"):
            self._fetch(image_id, must_stop)
            return True
        return not self._cache.folder.queue.holds(image_id)

    def _fetch(self, image_id: str, must_stop: Callable[[], bool]) -> None:
        """Fetch a queued image. It stays in the queue only if a later attempt may do better."""
        folder = self._cache.folder
        try:
            if folder.queue.holds(image_id) and (folder.cached.holds(image_id) or self._attempt(image_id, must_stop)):
                folder.queue.remove(image_id)
        except Unavailable:
            raise
        except GlanceError:
            folder.queue.remove(image_id)
            raise

    def _attempt(self, image_id: str, must_stop: Callable[[], bool]) -> bool:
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
                    if must_stop():
                        return False
                    writer.write(chunk)
            writer.finish()
        finally:
            writer.abort()
        return True


def _raises(checkpoint: Callable[[], None]) -> bool:
    """Return whether a job must end. The checkpoint's error would pass for the image's, and take it off the queue."""
    try:
        checkpoint()
    except GlanceError:
        return True
    return False


@contextmanager
def _logging_any_error() -> Iterator[None]:
    """Log an unexpected error, so that one image cannot end the fetching of others."""
    try:
        yield
    except Exception:
        LOG.exception("The cache's background work failed.")


def check_fetchable(cache: Cache, image: Image) -> None:
    reason = cache.why_uncacheable(image) if image.status is Status.ACTIVE else f"it is {image.status}, not active"
    if reason:
        raise Invalid(f"Image {image.id} cannot be cached: {reason}.")
