"""The index in the files themselves: their times, and the extended attribute that Glance counts hits in."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

from glance_plugins.cache.folder import ImageFolder
from glance_plugins.cache.indexes.protocol import IndexEntry

_HITS = "user.hits"


def has_xattrs(path: Path) -> bool:
    if not hasattr(os, "getxattr"):
        return False
    try:
        os.getxattr(path, _HITS)
    except OSError as error:
        return error.errno == errno.ENODATA
    return True


class XattrIndex:
    def __init__(self, cached: ImageFolder) -> None:
        self._cached = cached

    def entries(self) -> list[IndexEntry]:
        return [
            IndexEntry(
                image_id=image_id,
                size=status.st_size,
                hits=self._hits(image_id),
                last_accessed=int(status.st_atime),
                last_modified=int(status.st_mtime),
            )
            for image_id, status in self._cached.contents().items()
        ]

    def add(self, image_id: str, size: int, written_at: float) -> None:
        with suppress(FileNotFoundError):
            os.setxattr(self._cached.path(image_id), _HITS, b"0")

    def count_hit(self, image_id: str) -> bool:
        path = self._cached.path(image_id)
        with suppress(FileNotFoundError):
            os.setxattr(path, _HITS, b"%d" % (self._hits(image_id) + 1))
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))  # most mounts do not record every read
        return True

    def forget(self, image_id: str) -> None:
        """Do nothing, since the entry went with the file."""

    def _hits(self, image_id: str) -> int:
        with suppress(OSError, ValueError):
            return int(os.getxattr(self._cached.path(image_id), _HITS))
        return 0
