"""A store's folders: making them, and telling which of their files a location means."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from glance_core import PluginContext, get_logger
from glance_core.errors import ConfigError, StoreUnavailable, is_disk_full
from glance_plugins.sql import Database, recorded_locations
from glance_plugins.stores.file.writer import sync_folder
from glance_plugins.stores.names import is_image_id

LOG = get_logger(__name__)


class Folders(tuple[Path, ...]):
    """The folders of one store. Its methods raise `OSError`."""

    def make(self, context: PluginContext, file_mode: int | None) -> None:
        """Make the folders at start-up, except one that the catalog has data in.

        That one is probably not mounted. With an empty folder in its place, a delete would drop the record alone.
        """
        unmounted = _with_recorded_data(context, {folder for folder in self if not folder.exists()})
        for folder in self:
            if folder in unmounted:
                LOG.error("The folder %s is missing, and images are recorded in it. Mount it, or make it.", folder)
                continue
            make_folder(folder, 0o755 if (file_mode or 0) & 0o007 else 0o750)
            # Whoever may read the files must be able to enter the folder.
            if file_mode and (entry := (0o010 if file_mode & 0o070 else 0) | (0o001 if file_mode & 0o007 else 0)):
                with suppress(PermissionError):
                    folder.chmod(folder.stat().st_mode | entry)

    def require(self, path: Path | None = None) -> None:
        """Raise `StoreUnavailable` if a folder is missing that might hold this file, or any file."""
        for folder in [path.parent] if path and path.parent in self else self:
            if not folder.is_dir():
                failure = StoreUnavailable("The file store's folder is missing.")
                failure.add_note(f"Path: {folder}")
                raise failure

    def check_writable(self, priorities: Mapping[Path, int]) -> None:
        """Make an empty file, which vanishes, in each folder that takes uploads first. Older ones may be read-only."""
        self.require()
        for folder in (each for each in self if priorities[each] == max(priorities.values())):
            try:
                tempfile.TemporaryFile(prefix=".readiness.", dir=folder).close()
            except OSError as error:
                if not is_disk_full(error):
                    raise

    def free_bytes(self) -> int:
        """Return the free space, counting that of a file system once however many of the folders are on it."""
        self.require()
        return sum({folder.stat().st_dev: shutil.disk_usage(folder).free for folder in self}.values())

    def inside(self, path: Path) -> Path | None:
        """Return the path as the store spells it, or None if it does not lie directly in one of the folders."""
        if path.parent in self:
            return path
        return next((folder / path.name for folder in self if _is_same(folder, path.parent)), None)

    def namesake(self, path: Path) -> Path | None:
        """Return the store's file of the same name. A folder may have been moved or copied with its database."""
        return next(filter(Path.exists, (folder / path.name for folder in self)), None)

    def deletable(self, path: Path) -> Path | None:
        """Return the store's own file that a delete of this path removes, or None if it has none."""
        self.require(path)
        if own := self.inside(path):
            return own
        # Only an image's id is rare enough as a name to mean the same data in two places.
        if not is_image_id(path.name) or (copy := self.namesake(path)) is None:
            return None
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if path.stat().st_size != copy.stat().st_size:
                return None
        return copy


def path_in(url: str) -> Path | None:
    """Return the path of a file's URL, or None. Glance writes it as it is, with no escaping."""
    scheme, _, path = url.partition("://")
    if scheme not in ("file", "filesystem") or not path or "\0" in path:
        return None
    return Path(os.path.abspath(path))


def make_folder(folder: Path, mode: int) -> None:
    """Make a folder durably. One that is there keeps its mode."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(mode, parents=True, exist_ok=True)
    for made in missing:
        sync_folder(made.parent)


def _with_recorded_data(context: PluginContext, folders: set[Path]) -> set[Path]:
    if not folders:
        return set()
    try:
        database = context.shared(Database)
    except ConfigError:  # a store can be used with no database
        return set()
    database.wait_until_reachable()
    paths = (path_in(location.url) for _, location in recorded_locations(context))
    return {path.parent for path in paths if path and path.parent in folders}


def _is_same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return False
