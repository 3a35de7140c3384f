"""Writing one image file, so that it appears whole and durable, or not at all."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from glance_core import Location
from glance_core.errors import AlreadyStored
from glance_plugins.stores.file.block_writer import BlockWriter
from glance_plugins.stores.file.failures import translated
from glance_plugins.stores.file.removal import stop_late_removals

DEFAULT_MODE = 0o640  # Nova and Cinder may read a shared folder through its group


class FileWriter:
    """Writes to a hidden partial file, and gives it the image's name at the commit."""

    def __init__(self, path: Path, attempt_id: str, location: Location, *, mode: int | None, sparse: bool) -> None:
        self._path, self._location = path, location
        self._partial = partial_path(path, attempt_id)
        self._mode = mode
        with translated("create the file"):
            # With its mode from the start, so that nobody else can open a private image while it is written.
            self._file = open(  # noqa: SIM115 - it lives until commit or abort
                self._partial,
                "xb",
                buffering=0,
                opener=lambda name, flags: os.open(name, flags, mode or DEFAULT_MODE),
            )
            try:
                self._blocks = BlockWriter(self._file, sparse=sparse)
            except BaseException:
                self._discard()
                raise

    def write(self, chunk: bytes | memoryview, /) -> None:
        with translated("write the data"):
            self._blocks.append(chunk)

    def commit(self) -> Location:
        with translated("save the data"):
            self._blocks.finish()
            if self._mode is not None:
                with suppress(PermissionError):  # some network file systems fix the mode themselves
                    os.fchmod(self._file.fileno(), self._mode)
            if os.geteuid() == 0:  # or the service could not read what a command that was run with sudo stores
                with suppress(OSError):
                    folder = self._path.parent.stat()
                    os.fchown(self._file.fileno(), folder.st_uid, folder.st_gid)
            os.fsync(self._file.fileno())
            self._file.close()
            stop_late_removals(self._path)
            self._publish()
            try:
                self._partial.unlink(missing_ok=True)
                sync_folder(self._path.parent)
            except BaseException:  # Ctrl-C too, because nobody else knows of the file yet
                self._path.unlink(missing_ok=True)
                raise
        return self._location

    def abort(self) -> None:
        self._blocks.close()
        self._discard()

    def _discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._partial.unlink()

    def _publish(self) -> None:
        """Give the file its name. A plain rename would replace another attempt's data."""
        try:
            try:
                os.link(self._partial, self._path)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
                self._publish_without_links()
        except FileExistsError:
            raise already_stored(self._path) from None

    def _publish_without_links(self) -> None:
        self._path.touch(0o600, exist_ok=False)  # claim the name, then fill it
        try:
            self._partial.replace(self._path)
        except OSError as error:
            if error.errno != errno.ENOENT:  # once this attempt is abandoned, the name may be another's
                self._path.unlink(missing_ok=True)
            raise


def partial_path(path: Path, attempt_id: str) -> Path:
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
