"""The cache's files. Worker processes share them, so any file may vanish at any moment."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from glance_core.errors import Invalid

_IMAGE_ID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def is_image_id(text: str) -> bool:
    return _IMAGE_ID.fullmatch(text) is not None


class ImageFolder:
    """A folder with a file for each image. Files of other names are not its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, image_id: str) -> Path:
        """Return the path of an image's file. This is the one place where an id becomes a path."""
        if not is_image_id(image_id):
            raise Invalid("An image id is a UUID, such as 71c675ab-d94f-49cd-a114-e12490b328d9.")
        return self.folder / image_id

    def holds(self, image_id: str) -> bool:
        return is_image_id(image_id) and os.path.isfile(self.path(image_id))

    def contents(self) -> dict[str, os.stat_result]:
        """Return each file's status by image id, oldest first."""
        return {path.name: status for path, status in self._files() if is_image_id(path.name)}

    def remove(self, image_id: str) -> bool:
        """Remove an image's file. Return whether there was one."""
        with suppress(FileNotFoundError):
            if self.holds(image_id):
                self.path(image_id).unlink()
                return True
        return False

    def sweep(self, written_before: float = float("inf")) -> None:
        """Remove files of any name."""
        for path, status in self._files():
            if status.st_mtime < written_before:
                path.unlink(missing_ok=True)

    def _files(self) -> list[tuple[Path, os.stat_result]]:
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
        self.cached = ImageFolder(root)
        self.incomplete = ImageFolder(root / "incomplete")
        self.invalid = ImageFolder(root / "invalid")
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


def close_to_others(path: Path) -> None:
    """Take away what Glance or an earlier release allowed every user of the machine, if we may."""
    with suppress(OSError):
        if not stat.S_ISLNK(mode := path.lstat().st_mode) and mode & stat.S_IRWXO:
            path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)
