"""Writing one image file, so that it appears whole and durable, or not at all."""

import errno
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from glance_core import Location
from glance_core.errors import AlreadyStored
from glance_plugins.stores.file.failures import translated

_FLUSH_STEP = 16 << 20
_HOLE_SIZE = 64 << 10
_ZEROS = bytes(_HOLE_SIZE)


class FileWriter:
    def __init__(self, path: Path, attempt_id: str, location: Location, *, mode: int | None, sparse: bool) -> None:
        self._path, self._location = path, location
        self._partial = partial_of(path, attempt_id)
        self._mode, self._sparse = mode, sparse
        self._size = self._flushed = 0
        self._flusher = ThreadPoolExecutor(1, thread_name_prefix="flush")
        self._flush: Future[None] | None = None
        with translated("create the file"):
            # With its mode from the start, so that nobody else can open a private image while it is written.
            self._file = open(  # noqa: SIM115 - it lives until commit or abort
                self._partial,
                "xb",
                buffering=0,
                opener=lambda name, flags: os.open(name, flags, mode or 0o666),
            )

    def write(self, chunk: bytes | memoryview, /) -> None:
        view = memoryview(chunk)
        with translated("write the data"):
            if self._sparse:
                self._write_around_zeros(view)
            else:
                self._write_at(view, self._size)
            self._size += len(view)
            self._flush_behind()

    def commit(self) -> Location:
        with translated("save the data"):
            self._flusher.shutdown()
            if self._flush is not None:
                self._flush.result()  # the kernel reports a failed write to one fsync only
            if self._sparse:
                self._file.truncate(self._size)
            if self._mode is not None:
                with suppress(PermissionError):  # some network file systems fix the mode themselves
                    os.fchmod(self._file.fileno(), self._mode)
            os.fsync(self._file.fileno())
            self._file.close()
            self._publish()
            try:
                self._partial.unlink(missing_ok=True)
                sync_folder(self._path.parent)
            except BaseException:  # Ctrl-C too, for nobody else knows of the file yet
                self._path.unlink(missing_ok=True)
                raise
        return self._location

    def abort(self) -> None:
        self._flusher.shutdown()
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._partial.unlink()

    def _flush_behind(self) -> None:
        """Keep the disk busy while the data still arrives, so that the commit's fsync has little left to do."""
        if self._flush is not None and self._flush.done():
            self._flush.result()
            self._flush = None
        if self._flush is None and self._size - self._flushed >= _FLUSH_STEP:
            self._flush, self._flushed = self._flusher.submit(os.fsync, self._file.fileno()), self._size

    def _publish(self) -> None:
        """Give the file its name. A plain rename would replace another attempt's data."""
        try:
            try:
                os.link(self._partial, self._path)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
                self._path.touch(exist_ok=False)  # no hard links here: claim the name, then fill it
                self._partial.replace(self._path)
        except FileExistsError:
            raise already_stored(self._path) from None

    def _write_around_zeros(self, view: memoryview) -> None:
        start = 0  # of the data that is not yet written
        for position in range(0, len(view), _HOLE_SIZE):
            block = view[position : position + _HOLE_SIZE]
            if _ZEROS.startswith(block):
                self._write_at(view[start:position], self._size + start)
                start = position + len(block)
        self._write_at(view[start:], self._size + start)

    def _write_at(self, view: memoryview, position: int) -> None:
        while view:
            written = os.pwrite(self._file.fileno(), view, position)
            view, position = view[written:], position + written


def partial_of(path: Path, attempt_id: str) -> Path:
    return path.with_name(f".{path.name}.{attempt_id}.partial")


def already_stored(path: Path) -> AlreadyStored:
    return AlreadyStored(f"The file store already holds data for image {path.name}.")


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # file systems that have nothing to sync
            raise
    finally:
        os.close(descriptor)
