"""The adapter for drivers that derive from glance_store's file driver. The type `file` itself has a native plugin."""

import os
from dataclasses import replace
from pathlib import Path

from glance_store import exceptions

from glance_core import Location
from glance_core.ports import Write
from glance_plugins.stores.bridge.adapters.base import PerAttemptAdapter, added, attempt_name
from glance_plugins.stores.bridge.pipe import Pipe


class Filesystem(PerAttemptAdapter):
    def owns(self, url: str) -> bool:
        return Path(self.parsed(url).store_location.path).parent in self._folders()

    def committed(self, request: Write) -> Location | None:
        paths = (folder / request.image_id for folder in self._folders())
        return next((Location(f"file://{path}") for path in paths if path.exists()), None)

    def add(self, request: Write, data: Pipe) -> tuple[Location, int]:
        return added(self.driver().add, attempt_name(request), data, request.size, request)

    def publish(self, request: Write, stored: Location) -> Location:
        partial = Path(self.parsed(stored.url).store_location.path)
        final = partial.with_name(request.image_id)
        _sync(partial)
        try:
            os.link(partial, final)
        except FileExistsError:
            raise exceptions.Duplicate(image=request.image_id) from None
        partial.unlink()
        _sync(final.parent)
        return replace(stored, url=f"file://{final}")

    def discard(self, request: Write, stored: Location | None) -> None:
        for folder in self._folders():
            (folder / attempt_name(request)).unlink(missing_ok=True)

    def _folders(self) -> list[Path]:
        driver = self.driver()
        groups = driver.priority_data_map.values() if driver.multiple_datadirs else [[driver.datadir]]
        return [Path(folder) for group in groups for folder in group]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
