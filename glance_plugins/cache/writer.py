"""Writing one image into the cache: by one writer at a time, and unseen until it is verified."""

import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from glance_core import Image, get_logger
from glance_plugins.cache.folder import CacheFolder, mark_in_use

LOG = get_logger(__name__)


class CacheWriter:
    """Writes one image to a partial file, and moves it into the cache once it is verified.

    Making one takes the image's whole room. That raises `FileExistsError` if the image has a writer already, or another
    `OSError`. After that nothing raises: a failure is logged and ends the attempt, and later calls do nothing.
    """

    def __init__(
        self, folder: CacheFolder, image: Image, expected: tuple[str, str], on_cached: Callable[[], None]
    ) -> None:
        self._folder, self._image, self._on_cached = folder, image, on_cached
        self._hash, self._expected = hashlib.new(expected[0], usedforsecurity=False), expected[1]
        self.written = 0
        self._path = folder.incomplete.path(image.id)
        self._file = open(self._path, "x+b", buffering=0, opener=partial(os.open, mode=0o600))  # noqa: SIM115
        try:
            mark_in_use(self._file)
            self._file.truncate(image.size)
        except OSError:
            self.abort()
            raise

    @property
    def is_open(self) -> bool:
        return not self._file.closed

    def write(self, chunk: bytes) -> None:
        if not self.is_open:
            return
        self._hash.update(chunk)
        self.written += len(chunk)
        if self.written > (self._image.size or 0):  # there is no room for it, and it cannot be the image
            self.finish()
            return
        try:
            rest = memoryview(chunk)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._fail(error)

    def finish(self) -> None:
        """Cache what was written, if it is the image's data."""
        if not self.is_open:
            return
        try:
            if (self.written, self._hash.hexdigest()) != (self._image.size, self._expected):
                LOG.warning("Image %s is not cached: its data does not have the recorded size and hash", self._image.id)
                self._file.truncate()
                self._move_to(self._folder.invalid.path(self._image.id))
            else:
                os.fsync(self._file.fileno())  # or a power cut could leave zeros of the right size
                if self._is_at(self._path):
                    self._folder.cached.remove(self._image.id)  # a file that it replaced would no longer be counted
                if self._move_to(self._folder.cached.path(self._image.id)):
                    self._on_cached()
        except OSError as error:
            self._fail(error)
        self.abort()

    def abort(self) -> None:
        if self.is_open:
            with suppress(OSError):
                if self._is_at(self._path):
                    self._path.unlink()
            self._folder.close(self._file)

    def _move_to(self, destination: Path) -> bool:
        """Rename the partial file.

        Return false if it was evicted or cleaned away, in which case its name may be another writer's.
        """
        if not self._is_at(self._path):
            return False
        # Only under a name that nobody else uses can the check not be overtaken.
        private = self._path.with_suffix(f".{uuid.uuid4().hex}")
        self._path = self._path.rename(private)
        if not self._is_at(private):
            private.unlink()
            return False
        private.rename(destination)
        return True

    def _is_at(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(path.stat(), os.fstat(self._file.fileno()))
        return False

    def _fail(self, error: OSError) -> None:
        LOG.warning("Image %s is not cached: %s", self._image.id, error)
        self.abort()
