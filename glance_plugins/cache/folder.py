"""The cache's files. Worker processes share them, so any file may vanish at any moment.

Whoever reads or fills a file holds a shared lock on it. Such a file takes up room until it is closed, so removing it
moves it into `invalid`, where it is still counted.
"""

import fcntl
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from glance_core.errors import Invalid, Unavailable

ABANDONED_SECONDS = 300  # Glance takes no lock, so an unlocked file may still have a writer
_EVICTED = ".evicted"
_IMAGE_ID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def is_image_id(text: str) -> bool:
    return _IMAGE_ID.fullmatch(text) is not None


class ImageFolder:
    """A folder with a file for each image. Files of other names are not its own."""

    def __init__(self, folder: Path, *, if_in_use: Path | None = None) -> None:
        self.folder, self._if_in_use = folder, if_in_use

    def path(self, image_id: str) -> Path:
        """Return the path of an image's file. This is the one place where an id becomes a path."""
        if not is_image_id(image_id):
            raise Invalid("An image id is a UUID, such as 71c675ab-d94f-49cd-a114-e12490b328d9.")
        return self.folder / image_id

    def holds(self, image_id: str) -> bool:
        return is_image_id(image_id) and os.path.isfile(self.path(image_id))

    def contents(self) -> dict[str, os.stat_result]:
        """Return each file's status by image id, oldest first."""
        return {path.name: status for path, status in self.files() if is_image_id(path.name)}

    def remove(self, image_id: str) -> bool:
        """Remove an image's file. Return whether there was one."""
        with suppress(FileNotFoundError):
            if self.holds(image_id):
                self.discard(self.path(image_id))
                return True
        return False

    def sweep(self, written_before: float = float("inf")) -> None:
        """Remove files of any name."""
        for path, status in self.files():
            if status.st_mtime < written_before:
                with suppress(FileNotFoundError):
                    self.discard(path)

    def discard(self, path: Path) -> None:
        """Remove a file, or move it away if it is in use."""
        with _kept_from_others(path) as is_unused:
            if is_unused or self._if_in_use is None:
                path.unlink()
            elif self._if_in_use != self.folder:
                self._if_in_use.mkdir(0o700, exist_ok=True)
                path.rename(self._if_in_use / f"{uuid.uuid4().hex}{_EVICTED}")

    def files(self) -> list[tuple[Path, os.stat_result]]:
        """Return the files of any name, oldest first."""
        files = []
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        files.append((Path(entry.path), entry.stat()))
        return sorted(files, key=lambda file: (file[1].st_mtime_ns, file[0]))


class CacheFolder:
    """The cache's folder and its subfolders, laid out as Glance does."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.cached = ImageFolder(root, if_in_use=root / "invalid")
        self.incomplete = ImageFolder(root / "incomplete", if_in_use=root / "invalid")
        self.invalid = ImageFolder(root / "invalid", if_in_use=root / "invalid")
        self.queue = ImageFolder(root / "queue")
        self._has_closed_old_files = False

    def prepare(self) -> None:
        """Make the folders, for their owner alone."""
        subfolders = [each.folder for each in (self.incomplete, self.invalid, self.queue)]
        for folder in (self.root, *subfolders):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        if not self._has_closed_old_files:
            self._has_closed_old_files = True
            # Not the root, which the operator may use for other things too.
            for path in (*subfolders, *map(self.cached.path, self.cached.contents())):
                close_to_others(path)

    def size(self) -> int:
        """Return the length of all the cached, partial and invalid files."""
        # In the order in which files move, so that none is missed. A writer also renames its file within `incomplete`.
        statuses = [status for _ in range(2) for _, status in self.incomplete.files()]
        statuses += [*self.cached.contents().values(), *(status for _, status in self.invalid.files())]
        return sum({status.st_ino: status.st_size for status in statuses}.values())

    def remove_waste(self) -> None:
        """Remove the invalid files, and the partial files of dead workers."""
        self.invalid.sweep()
        for path, _ in self.incomplete.files():
            remove_if_abandoned(path)

    def close(self, file: FileIO) -> None:
        """Close a file of the cache, and free its room if it was evicted meanwhile."""
        with suppress(OSError):
            with file:
                status = os.fstat(file.fileno())
            for path in self.invalid.folder.glob(f"*{_EVICTED}"):
                with suppress(FileNotFoundError):
                    if os.path.samestat(status, path.stat()):
                        self.invalid.discard(path)


def mark_in_use(file: FileIO) -> None:
    """Keep an open file counted until it is closed. Raise `OSError` if it is being removed."""
    for pause in (0.001, 0.01, 0.1, None):  # `is_in_use` holds its lock for a moment
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            if pause is None:
                raise
            time.sleep(pause)
        except OSError:  # a file system without locks
            return
        else:
            break
    if not os.fstat(file.fileno()).st_nlink:
        raise FileNotFoundError("the file was evicted")


def is_in_use(path: Path) -> bool:
    with _kept_from_others(path) as is_unused:
        return not is_unused


def remove_if_abandoned(path: Path) -> None:
    with suppress(OSError):
        if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
            with _kept_from_others(path) as is_unused:
                if is_unused:
                    path.unlink()


@contextmanager
def _kept_from_others(path: Path) -> Iterator[bool]:
    """Yield whether nobody uses the file. If so, nobody can begin to within the block."""
    with ExitStack() as stack:
        is_unused = True
        try:
            fcntl.flock(stack.enter_context(path.open("r+b", buffering=0)), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            is_unused = not isinstance(error, BlockingIOError)
        yield is_unused


def close_to_others(path: Path) -> None:
    """Take away what Glance or an earlier release allowed every user of the machine, if we may."""
    with suppress(OSError):
        if not stat.S_ISLNK(mode := path.lstat().st_mode) and mode & stat.S_IRWXO:
            path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)


def unusable(error: OSError) -> Unavailable:
    """Return the error to raise when the cache's folder fails."""
    return Unavailable(f"The cache's folder cannot be used: {error.strerror or error}.")
