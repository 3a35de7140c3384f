"""Listing a store's folder, and telling image data and partial uploads from other files."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from glance_core import Location
from glance_core.ports import Entry

_DATA = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_PARTIAL = re.compile(rf"\.({_DATA.pattern})\.[\w-]+\.partial")


def entries_of(folder: Path, location_of: Callable[[Path], Location]) -> Iterator[Entry]:
    with os.scandir(folder) as children:
        for child in children:
            try:
                status = child.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            entry = Entry(name=child.path, size=status.st_size, modified_at=_time(status.st_mtime))
            if not stat.S_ISREG(status.st_mode):  # the store makes neither links nor folders
                yield entry
            elif _DATA.fullmatch(child.name):
                yield replace(entry, image_id=child.name, location=location_of(Path(child.path)))
            elif partial := _PARTIAL.fullmatch(child.name):
                yield replace(entry, image_id=partial[1], attempt=child.path)
            else:
                yield entry


def _time(seconds: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, ValueError):
        return None
