"""Finding, reading and deleting image files."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from glance_core import Location, PluginContext, get_logger
from glance_core.errors import DataNotFound, StoreFull
from glance_core.ports import Access, Entry, Read, Stat, Write
from glance_plugins.stores.file.failures import translated
from glance_plugins.stores.file.folders import Folders, path_in
from glance_plugins.stores.file.listing import DELETING, PARTIAL, entries_of
from glance_plugins.stores.file.options import Options
from glance_plugins.stores.file.removal import remove, remove_deleting_folder, stop_late_removals
from glance_plugins.stores.file.writer import FileWriter, already_stored, partial_path, sync_folder

LOG = get_logger(__name__)


class FileReader:
    def __init__(self, path: Path, request: Read) -> None:
        self._file = path.open("rb", buffering=0)
        self.size = os.fstat(self._file.fileno()).st_size
        self._file.seek(request.offset)
        self._left = self.size if request.length is None else request.length

    def read(self, size: int, /) -> bytes:
        with translated("read the data"):
            data = self._file.read(min(size, self._left))
        self._left -= len(data)
        return data

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()


class FileStore:
    def __init__(self, context: PluginContext, options: Options | None = None) -> None:
        self._options = options or Options.read(context)
        self._folders = Folders(self._options.priorities)
        try:
            self._folders.make(context, self._options.mode)
        except OSError as error:
            cause = f"cannot make the folder {error.filename}: {error.strerror}"
            raise context.bad_option(self._options.folder_option, cause) from None

    def owns(self, url: str, /) -> bool:
        path = path_in(url)
        return path is not None and path.parent in self._folders

    def open(self, url: str, request: Read, /) -> FileReader:
        with self._file_at(url, "open the data") as path:
            return FileReader(path, request)

    def stat(self, url: str, request: Access, /) -> Stat:
        with self._file_at(url, "reach the data") as path:
            return Stat(size=path.stat().st_size)

    def create(self, request: Write, /) -> FileWriter:
        with translated("create the file"):
            path = self._choose_folder(request.size or 0) / request.image_id
            self._folders.require(path)
            if any((folder / request.image_id).exists() for folder in self._folders):
                raise already_stored(path)  # now, rather than after the whole transfer
        location = self._location(path)
        return FileWriter(path, request.attempt_id, location, mode=self._options.mode, sparse=self._options.sparse)

    def delete(self, url: str, request: Access, /) -> None:
        path = _path(url)
        with self._using(path, "delete the data"):
            if (own := self._folders.deletable(path)) is None:
                LOG.warning("The file %s is outside the store's folders, so it is not deleted", path)
                return
            remove(own, request.fence)
            sync_folder(own.parent)

    def abandon(self, request: Write, /) -> list[Location]:
        with translated("discard the upload"):
            # Unlink before looking: a writer that still runs cannot commit once its partial file is gone.
            for folder in self._folders:
                partial_path(folder / request.image_id, request.attempt_id).unlink(missing_ok=True)
                stop_late_removals(folder / request.image_id)
        return self.find(request.image_id, request)

    def entries(self, request: Access, /) -> Iterator[Entry]:
        with translated("list its folder"):
            self._folders.require()
            for folder in self._folders:
                yield from entries_of(folder, self._location)

    def find(self, image_id: str, request: Access, /) -> list[Location]:
        with translated("reach the data"):
            self._folders.require()
            return [self._location(path) for folder in self._folders if (path := folder / image_id).is_file()]

    def identity(self, url: str, request: Access, /) -> str:
        with self._file_at(url, "reach the data") as path:
            status, real = path.stat(), path.resolve()
            # Each of several hard links keeps the data by itself.
            link = f":{real.parent.stat().st_ino}/{real.name}" if status.st_nlink > 1 else ""
        # Not the device: two mounts of one network share have different ones.
        return f"file:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}{link}"

    def discard(self, entry: Entry, request: Access, /) -> None:
        if entry.attempt is None or (path := self._folders.inside(Path(entry.attempt))) is None:
            return
        with translated("discard the upload"):
            if PARTIAL.fullmatch(path.name):
                path.unlink(missing_ok=True)
            elif DELETING.fullmatch(path.name):
                remove_deleting_folder(path)

    def check_readiness(self, request: Access, /) -> None:
        with translated("write to its folder"):
            self._folders.check_writable(self._options.priorities)

    def free_bytes(self, request: Access, /) -> int:
        with translated("measure its folder"):
            return self._folders.free_bytes()

    def describe(self) -> Mapping[str, object]:
        return {
            "data_dir": str(self._folders[0]),
            "chunk_size": self._options.chunk_size,
            "thin_provisioning": self._options.sparse,
        }

    @contextmanager
    def _file_at(self, url: str, action: str) -> Iterator[Path]:
        """Yield the path from which a location is read."""
        path = _path(url)
        with self._using(path, action):
            if path.parent in self._folders:
                yield path
            else:
                fallback = self._folders[0] / path.name if self._options.confined else path
                yield self._folders.inside(path) or self._folders.namesake(path) or fallback

    @contextmanager
    def _using(self, path: Path, action: str) -> Iterator[None]:
        """Turn the errors of using a location into the store's. Data is missing only if its folder is there."""
        with translated(action):
            try:
                yield
            except FileNotFoundError:
                self._folders.require(path)
                raise DataNotFound(f"The file store has no file {path.name}.") from None

    def _location(self, path: Path) -> Location:
        mount = next((each for each in self._options.mounts if path.is_relative_to(each["mountpoint"])), {})
        return Location(f"file://{path}", dict(mount))

    def _choose_folder(self, size: int) -> Path:
        """Return the folder of highest priority that has room, and among equals the emptiest."""
        if len(self._folders) == 1:
            return self._folders[0]
        free = {folder: shutil.disk_usage(folder).free for folder in self._folders}
        with_room = [folder for folder in self._folders if free[folder] >= max(size, 1)]
        if not with_room:
            raise StoreFull(f"No folder of the file store has room for {size} bytes.")
        return max(with_room, key=lambda folder: (self._options.priorities[folder], free[folder]))


def _path(url: str) -> Path:
    if (path := path_in(url)) is None:
        raise DataNotFound("The location is not a file.")
    return path
