"""The readers of a download: one from a cached file, and one that fills the cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from io import FileIO

from glance_core.ports import Read, Reader
from glance_plugins.cache.folder import CacheFolder
from glance_plugins.cache.writer import CacheWriter

_SKIP_BYTES = 1 << 20
_QUICK_TO_SYNC_BYTES = 64 << 20


class CachedReader:
    """Reads a cached file. If that fails part of the way, `recover` gives a reader of the same range to go on with."""

    def __init__(
        self,
        folder: CacheFolder,
        file: FileIO,
        request: Read,
        recover: Callable[[], Reader],
        reject: Callable[[], None],
    ) -> None:
        self._folder, self._file, self._recover, self.reject = folder, file, recover, reject
        self.size = os.fstat(file.fileno()).st_size
        file.seek(request.offset)
        self._length = self.size - request.offset if request.length is None else request.length
        self._delivered = 0
        self._substitute: Reader | None = None

    def read(self, size: int, /) -> bytes:
        if self._substitute is None:
            if self._delivered == self._length:
                return b""
            with suppress(OSError):
                if data := self._file.read(min(size, self._length - self._delivered)):
                    self._delivered += len(data)
                    return data
            self._substitute = self._recover()
            _skip(self._substitute, self._delivered)
        return self._substitute.read(size)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        if not self._file.closed:
            self._folder.close(self._file)
        if self._substitute is not None:
            self._substitute.close()


class CachingReader:
    """Reads a whole image from a store, copying it into the cache on its way to the client."""

    def __init__(self, source: Reader, writer: CacheWriter, image_size: int) -> None:
        self._source, self._writer, self._image_size = source, writer, image_size
        self.size = source.size

    def read(self, size: int, /) -> bytes:
        data = self._source.read(size)
        self._writer.write(data)
        # A small image is listed by the time its client has it. A large one's client does not wait for the disk.
        if self._writer.written >= self._image_size and self._image_size <= _QUICK_TO_SYNC_BYTES:
            self._writer.finish()
        return data

    def close(self) -> None:
        try:
            self._source.close()
        finally:
            if self._writer.written >= self._image_size:
                self._writer.finish()
            self._writer.abort()


def _skip(reader: Reader, count: int) -> None:
    while count and (data := reader.read(min(count, _SKIP_BYTES))):
        count -= len(data)
