"""Writing a stream to disk in large blocks: with holes for zeros, and past the page cache where that is faster."""

import errno
import fcntl
import mmap
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import FileIO

BLOCK_SIZE = 4 << 20
HOLE_SIZE = 64 << 10
# Direct writes go to the disk one at a time. A disk slower than this does better with the page cache's parallel writes.
DIRECT_BYTES_PER_SECOND = 200 << 20
DIRECT_GRACE_SECONDS = 0.5

_FLUSH_STEP = 16 << 20
_ZEROS = bytes(HOLE_SIZE)
_O_DIRECT: int = getattr(os, "O_DIRECT", 0)


class BlockWriter:
    """Writes a stream into an empty file, in large blocks. It raises `OSError`, which may come a block late.

    It uses O_DIRECT where it can. A copy into the page cache takes about as much CPU as a hash, and evicts the images
    that are being downloaded. With buffered writes alone, an import to three stores takes 25 to 45% longer.
    """

    def __init__(self, file: FileIO, *, sparse: bool) -> None:
        self._file, self._sparse = file, sparse
        self._block = memoryview(mmap.mmap(-1, BLOCK_SIZE, flags=mmap.MAP_PRIVATE))  # aligned, as direct writes need
        self._buffered = self._size = self._flushed = 0
        self._flusher = ThreadPoolExecutor(1, thread_name_prefix="flush")
        self._flush: Future[None] | None = None
        self._is_direct, self._seconds_behind = False, 0.0
        if _O_DIRECT and os.major(os.fstat(file.fileno()).st_dev):  # network and memory file systems have no device
            with suppress(OSError):
                self._set_direct(True)

    def append(self, chunk: bytes | memoryview) -> None:
        view = memoryview(chunk)
        while piece := view[: BLOCK_SIZE - self._buffered]:
            self._block[self._buffered : self._buffered + len(piece)] = piece
            self._buffered, view = self._buffered + len(piece), view[len(piece) :]
            if self._buffered == BLOCK_SIZE:
                self._write_block()
                self._flush_in_background()

    def finish(self) -> None:
        """Write the rest. The caller's fsync then makes all of it durable."""
        self._set_direct(False)  # the end is not aligned
        self._write_block()
        self._flusher.shutdown()
        if self._flush is not None:
            self._flush.result()  # the kernel reports a failed write to one fsync only
        if self._sparse:
            self._file.truncate(self._size)

    def close(self) -> None:
        self._flusher.shutdown()
        self._block.release()

    def _write_block(self) -> None:
        block, start = self._block[: self._buffered], 0  # of the data that is not yet written
        for position in range(0, len(block), HOLE_SIZE) if self._sparse else ():
            if _ZEROS.startswith(block[position : position + HOLE_SIZE]):
                self._write_at(block[start:position], self._size + start)
                start = position + HOLE_SIZE
        self._write_at(block[start:], self._size + start)
        self._size, self._buffered = self._size + len(block), 0

    def _write_at(self, view: memoryview, position: int) -> None:
        while view:
            began = time.monotonic()
            try:
                written = os.pwrite(self._file.fileno(), view, position)
            except OSError as error:
                if not (self._is_direct and error.errno == errno.EINVAL):
                    raise
                self._set_direct(False)  # this file system wants another alignment
                continue
            view, position = view[written:], position + written
            self._seconds_behind += time.monotonic() - began - written / DIRECT_BYTES_PER_SECOND
            if self._seconds_behind > DIRECT_GRACE_SECONDS:
                self._set_direct(False)

    def _set_direct(self, is_on: bool) -> None:
        if is_on != self._is_direct:
            fcntl.fcntl(self._file, fcntl.F_SETFL, fcntl.fcntl(self._file, fcntl.F_GETFL) ^ _O_DIRECT)
            self._is_direct = is_on

    def _flush_in_background(self) -> None:
        """Start an fsync of the buffered writes so far, so that the commit's own has little left to do."""
        if self._flush is not None and self._flush.done():
            self._flush.result()
            self._flush = None
        if self._flush is None and not self._is_direct and self._size - self._flushed >= _FLUSH_STEP:
            self._flush, self._flushed = self._flusher.submit(os.fsync, self._file.fileno()), self._size
