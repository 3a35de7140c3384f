"""The cache of one node. Its whole state is in the folder and the index, which the workers share."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from glance_core import Image, PluginContext, get_logger
from glance_core.errors import GlanceError
from glance_core.ports import Read, Reader
from glance_plugins.cache.folder import CacheFolder, is_image_id, mark_in_use, remove_if_abandoned
from glance_plugins.cache.indexes import IndexEntry, open_index
from glance_plugins.cache.readers import CachedReader, CachingReader
from glance_plugins.cache.room import Room
from glance_plugins.cache.writer import CacheWriter

LOG = get_logger(__name__)
_CLOCK_SKEW_SECONDS = 300


class Cache:
    """Serves, fills, lists and prunes the cached files."""

    def __init__(self, context: PluginContext, options: SimpleNamespace) -> None:
        self._max_size: int = options.image_cache_max_size
        self._stall_seconds: int = options.image_cache_stall_time
        self.folder = CacheFolder(Path(options.image_cache_dir).absolute())
        try:
            self.folder.prepare()
        except OSError as error:
            raise context.bad_option("image_cache_dir", f"cannot make {error.filename}: {error.strerror}") from None
        self._room = Room(self.folder, self._max_size)
        self.index = open_index(context, options, self.folder)

    def open(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> Reader:
        """Serve a download. Only the stores' errors come out of this."""
        is_whole = request.offset == 0 and request.length is None
        if hit := self._hit(image, request, from_stores):
            if is_whole:
                self._count_hit(image.id)
            return hit
        source = from_stores()
        writer = self.open_writer(image) if is_whole else None
        return source if writer is None else CachingReader(source, writer, image.size or 0)

    def why_uncacheable(self, image: Image) -> str | None:
        """Return why the image can never enter this cache, or None if it can."""
        if not is_image_id(image.id):
            return "its id is not a UUID"
        if image.size is None or image.recorded_hash is None:
            return "it has no recorded size and hash to verify the data with"
        if image.size > self._max_size:
            return f"it is larger than the cache's limit of {self._max_size} bytes"
        return None

    def open_writer(self, image: Image) -> CacheWriter | None:
        """Make room for an image and start to cache it. Return None if it has a writer, or cannot be written now."""
        expected = image.recorded_hash
        if expected is None or self.why_uncacheable(image):
            return None
        size, evicted = image.size or 0, list[str]()
        try:
            self.folder.prepare()
            remove_if_abandoned(self.folder.incomplete.path(image.id))
            if self.folder.incomplete.holds(image.id):
                return None
            order = self._oldest_first() if self._room.lacking(size) else []  # not under the lock: it may be slow
            with self._room.locked():
                if self.folder.incomplete.holds(image.id) or os.access(self.folder.cached.path(image.id), os.R_OK):
                    return None
                if lacking := self._room.lacking(size):
                    victims = self._room.victims(lacking, order)
                    if sum(victims.values()) >= lacking:
                        evicted += filter(self.folder.cached.remove, victims)
                    if self._room.lacking(size):
                        LOG.info("Image %s is not cached: files that are in use take the room", image.id)
                        return None
                return CacheWriter(self.folder, image, expected, on_cached=partial(self._on_cached, image.id))
        except OSError as error:
            if not _is_taken(error, image.id):
                LOG.warning("Image %s is not cached: %s", image.id, error)
            return None
        finally:
            with logging_failure("forget evicted images"):
                for image_id in evicted:
                    self.index.forget(image_id)

    def enqueue(self, image_id: str) -> None:
        marker = self.folder.queue.path(image_id)
        if not self.folder.cached.holds(image_id):
            self.folder.prepare()
            marker.open("a").close()

    def entries(self) -> list[IndexEntry]:
        """Return an entry for each cached file, adding any that the index lacks after a crash or a driver change."""
        files, entries = self.folder.cached.contents(), self.index.entries()
        if unlisted := files.keys() - {entry["image_id"] for entry in entries}:
            for image_id in unlisted:
                self._record(image_id)
            entries = self.index.entries()
        return [entry for entry in entries if entry["image_id"] in files]

    def remove(self, image_id: str) -> bool:
        """Remove an image's file and its entry. Return whether it was cached."""
        was_cached = self.folder.cached.remove(image_id)
        if is_image_id(image_id):
            self.index.forget(image_id)
        return was_cached

    def evict(self, image_id: str) -> None:
        """Remove an image from the queue and the cache, and any partial file."""
        # In this order, which also stops an image that is being fetched.
        self.folder.queue.remove(image_id)
        self.folder.incomplete.remove(image_id)
        self.remove(image_id)

    def clear(self) -> int:
        count = sum(map(self.remove, self.folder.cached.contents()))
        self._forget_missing()
        return count

    def clear_queue(self) -> int:
        return sum(map(self.folder.queue.remove, self.folder.queue.contents()))

    def clean(self) -> None:
        self.folder.invalid.sweep()
        self.folder.incomplete.sweep(written_before=time.time() - self._stall_seconds)
        self._forget_missing()

    def prune(self) -> list[int]:
        """Remove the images that were used longest ago until the rest fit. Return the sizes of those removed."""
        if not self._room.lacking(0):
            return []
        order = self._oldest_first()
        with self._room.locked():  # or each worker's round would remove the same excess
            victims = self._room.victims(self._room.lacking(0), order)
            removed = list(filter(self.folder.cached.remove, victims))
        for image_id in removed:
            self.index.forget(image_id)
        return [victims[image_id] for image_id in removed]

    def _oldest_first(self) -> list[str]:
        # Not `entries`, which would list every file under the host name of a cron job's container.
        used_at = {image_id: status.st_mtime for image_id, status in self.folder.cached.contents().items()}
        with logging_failure("read its index"):
            used_at |= {entry["image_id"]: entry["last_accessed"] for entry in self.index.entries()}
        return sorted(used_at, key=used_at.__getitem__)

    def _hit(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> CachedReader | None:
        def recover() -> Reader:
            self._drop(image.id, "it cannot be read to its end")
            return from_stores()

        if image.size is None or not is_image_id(image.id):
            return None
        with suppress(OSError), ExitStack() as unless_served:
            file = self.folder.cached.path(image.id).open("rb", buffering=0)
            unless_served.callback(self.folder.close, file)
            mark_in_use(file)
            status = os.fstat(file.fileno())
            if status.st_size != image.size:
                self._drop(image.id, f"it has {status.st_size} bytes in place of {image.size}")
            elif status.st_mtime < image.created_at.timestamp() - _CLOCK_SKEW_SECONDS:
                self._drop(image.id, "it is of an earlier image with this id")
            else:
                hit = CachedReader(self.folder, file, request, recover, partial(self._drop, image.id, "it is damaged"))
                unless_served.pop_all()
                return hit
        return None

    def _count_hit(self, image_id: str) -> None:
        with logging_failure(f"count a hit of image {image_id}"):
            if not self.index.count_hit(image_id):
                self._record(image_id)
                self.index.count_hit(image_id)

    def _on_cached(self, image_id: str) -> None:
        with logging_failure(f"list image {image_id}"):
            self.folder.queue.remove(image_id)
            self._record(image_id)

    def _record(self, image_id: str) -> None:
        with suppress(FileNotFoundError):
            status = self.folder.cached.path(image_id).stat()
            self.index.add(image_id, status.st_size, status.st_mtime)

    def _drop(self, image_id: str, reason: str) -> None:
        LOG.warning("The cached file of image %s is rejected: %s", image_id, reason)
        with logging_failure(f"remove image {image_id}"):
            self.remove(image_id)

    def _forget_missing(self) -> None:
        for entry in self.index.entries():
            if not self.folder.cached.holds(entry["image_id"]):
                self.index.forget(entry["image_id"])


@contextmanager
def logging_failure(action: str) -> Iterator[None]:
    """Log a failure of the disk or the service, for work that no caller waits for or that must not fail its caller."""
    try:
        yield
    except (OSError, GlanceError) as error:
        LOG.warning("The cache failed to %s: %s", action, error)


def _is_taken(error: OSError, image_id: str) -> bool:
    return isinstance(error, FileExistsError) and Path(error.filename).name == image_id
