"""The adapter for drivers that derive from glance_store's file driver. The type `file` itself has a native plugin."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glance_store import exceptions
from glance_store._drivers import filesystem

from glance_core import Location
from glance_core.ports import Access, Write
from glance_plugins.stores.bridge.adapters.base import Adapter, PerAttemptAdapter, added, attempt_name
from glance_plugins.stores.bridge.pipe import Pipe
from glance_plugins.stores.file.folders import Folders
from glance_plugins.stores.file.options import file_mode, folder_priorities
from glance_plugins.stores.file.removal import remove, stop_late_removals
from glance_plugins.stores.file.writer import DEFAULT_MODE


class Filesystem(PerAttemptAdapter):
    def start(self) -> None:
        self._priorities = folder_priorities(self.context, self.options)
        self._folders = Folders(self._priorities)
        self._mode = file_mode(self.context, self.options.filesystem_store_file_perm)
        self._folders.make(self.context, self._mode)
        if all(folder.is_dir() for folder in self._folders):
            super().start()
        else:
            Adapter.start(self)

    def driver(self) -> Any:
        self._folders.require()  # a new driver would make the missing ones
        return super().driver()

    def owns(self, url: str) -> bool:
        return self._path(url).parent in self._folders

    def check_readiness(self, request: Access) -> None:
        self._folders.check_writable(self._priorities)

    def free_bytes(self) -> int:
        return self._folders.free_bytes()

    def require_container(self, url: str, request: Access) -> None:
        self._folders.require(self._path(url))

    def deletable(self, url: str, request: Access) -> str | None:
        self._folders.require()
        # The driver reads a location as it is written, so a namesake in the store is not its data.
        own = self._folders.inside(self._path(url))
        return f"file://{own}" if own and own.name != ".." else None

    def delete(self, url: str, request: Access) -> None:
        if type(self.driver()).delete is not filesystem.Store.delete:  # it may do more than remove the file
            super().delete(url, request)
            return
        try:
            remove(self._path(url), request.fence)
        except FileNotFoundError:
            raise exceptions.NotFound(image=url) from None

    def committed(self, request: Write) -> Location | None:
        self._folders.require()
        paths = (folder / request.image_id for folder in self._folders)
        return next((Location(f"file://{path}") for path in paths if path.exists()), None)

    def add(self, request: Write, data: Pipe) -> tuple[Location, int]:
        return added(self.driver().add, attempt_name(request), data, request.size, request)

    def protect(self, request: Write) -> None:
        for partial in (folder / attempt_name(request) for folder in self._folders):
            with suppress(FileNotFoundError, PermissionError):  # some network file systems fix the mode themselves
                partial.chmod(self._mode or partial.stat().st_mode & DEFAULT_MODE)

    def publish(self, request: Write, stored: Location) -> Location:
        partial = self._path(stored.url)
        final = partial.with_name(request.image_id)
        _sync(partial)
        stop_late_removals(final)
        try:
            os.link(partial, final)
        except FileExistsError:
            raise exceptions.Duplicate(image=request.image_id) from None
        partial.unlink()
        _sync(final.parent)
        return replace(stored, url=f"file://{final}")

    def discard(self, request: Write, stored: Location | None) -> None:
        for folder in self._folders:
            (folder / attempt_name(request)).unlink(missing_ok=True)

    def _path(self, url: str) -> Path:
        return Path(self.parsed(url).store_location.path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
