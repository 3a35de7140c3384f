"""The file store that writes the core's staging folder."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from glance_core import PluginContext
from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, WritableStore, Write
from glance_plugins.stores.file.failures import translated
from glance_plugins.stores.file.folders import make_folder
from glance_plugins.stores.file.options import Options
from glance_plugins.stores.file.store import FileStore
from glance_plugins.stores.file.writer import FileWriter

_FOLDER_MODE = 0o700
_LIKE_TMP = stat.S_ISVTX | stat.S_IWOTH


class StagingStore(FileStore):
    """A file store that only its owner can read. Its folder is made again if it goes, as one under /tmp may."""

    def __init__(self, context: PluginContext, folder: Path) -> None:
        self._folder = folder
        with suppress(OSError):  # the file store tries again, and names the option
            make_folder(folder, _FOLDER_MODE)
        super().__init__(context, Options.of_staging(folder))
        self._prepare_folder()

    def create(self, request: Write, /) -> FileWriter:
        self._prepare_folder()
        return super().create(request)

    def delete(self, url: str, request: Access, /) -> None:
        self._prepare_folder()
        super().delete(url, request)

    def _prepare_folder(self) -> None:
        with translated("make the staging folder"):
            make_folder(self._folder, _FOLDER_MODE)
            # Anyone can take a name in /tmp first, and could then replace the data that waits there.
            is_anyones_name = self._folder.parent.stat().st_mode & _LIKE_TMP == _LIKE_TMP
            if is_anyones_name and self._folder.lstat().st_uid not in (0, os.geteuid()):
                failure = StoreUnavailable("The staging folder belongs to another user of the machine.")
                failure.add_note(f"Path: {self._folder}")
                raise failure


def factory(context: PluginContext) -> Callable[[Path], WritableStore]:
    return lambda folder: StagingStore(context, folder)
