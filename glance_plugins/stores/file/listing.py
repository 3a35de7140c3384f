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
from glance_plugins.stores.names import IMAGE_ID, is_image_id

PARTIAL = re.compile(rf"\.({IMAGE_ID})\.[\w-]+\.partial")
DELETING = re.compile(rf"\.({IMAGE_ID})\.deleting")


def entries_of(folder: Path, location_of: Callable[[Path], Location]) -> Iterator[Entry]:
    with os.scandir(folder) as children:
        for child in children:
            try:
                status = child.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            entry = Entry(name=child.path, size=status.st_size, modified_at=_time(status.st_mtime))
            if stat.S_ISDIR(status.st_mode) and (deleting := DELETING.fullmatch(child.name)):
                yield replace(entry, size=None, image_id=deleting[1], attempt=child.path)
            elif not stat.S_ISREG(status.st_mode):  # the store makes no links, and no other folders
                yield entry
            elif is_image_id(child.name):
                yield replace(entry, image_id=child.name, location=location_of(Path(child.path)))
            elif partial := PARTIAL.fullmatch(child.name):
                yield replace(entry, image_id=partial[1], attempt=child.path)
            else:
                yield entry


def _time(seconds: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, ValueError):
        return None
