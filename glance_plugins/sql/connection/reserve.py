"""Room beside a SQLite file that is kept for deletes, since they must write before they can free anything."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

SIZE = 2 << 20
STEP = 128 << 10


class Reserve:
    """A file that only takes up room. Processes share it without a lock, since its content does not matter."""

    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}-reserve")

    def refill(self) -> None:
        """Grow the file back to its size, if the disk has twice that room."""
        with suppress(OSError):
            missing = SIZE - (self._path.stat().st_size if self._path.exists() else 0)
            if missing > 0 and shutil.disk_usage(self._path.parent).free > 2 * missing:
                with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as file:
                    self._give_to_database_owner(file.fileno())
                    file.write(os.urandom(missing))  # zeros take no room where the file system compresses

    def release(self) -> bool:
        """Give some of the room up. Return False if none is left."""
        with suppress(OSError):
            if size := self._path.stat().st_size:
                os.truncate(self._path, max(size - STEP, 0))
                return True
        return False

    def _give_to_database_owner(self, descriptor: int) -> None:
        """Let the service use a file that root's `db sync` makes. SQLite does the same with its own."""
        if os.geteuid() == 0:
            status = os.stat(str(self._path).removesuffix("-reserve"))
            os.fchown(descriptor, status.st_uid, status.st_gid)
