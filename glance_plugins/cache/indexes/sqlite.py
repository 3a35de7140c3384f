"""The index in an SQLite file beside the images, with the table that Glance keeps there."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from glance_core.errors import Unavailable
from glance_plugins.cache.folder import close_to_others
from glance_plugins.cache.indexes.protocol import IndexEntry

_BUSY_SECONDS = 5
_TABLE = (
    "create table if not exists cached_images (image_id text primary key, last_accessed real default 0, "
    "last_modified real default 0, size integer default 0, hits integer default 0, checksum text)"
)


class SqliteIndex:
    def __init__(self, path: Path) -> None:
        self._path = path
        close_to_others(path)

    def entries(self) -> list[IndexEntry]:
        with self._transaction() as database:
            query = "select image_id, size, hits, last_accessed, last_modified from cached_images order by 1"
            return [
                IndexEntry(image_id=image_id, size=size, hits=hits, last_accessed=accessed, last_modified=modified)
                for image_id, size, hits, accessed, modified in database.execute(query)
            ]

    def add(self, image_id: str, size: int, written_at: float) -> None:
        with self._transaction() as database:
            statement = "replace into cached_images (image_id, size, last_accessed, last_modified) values (?, ?, ?, ?)"
            database.execute(statement, (image_id, size, written_at, written_at))

    def count_hit(self, image_id: str) -> bool:
        with self._transaction() as database:
            statement = "update cached_images set last_accessed = ?, hits = hits + 1 where image_id = ?"
            return database.execute(statement, (time.time(), image_id)).rowcount > 0

    def forget(self, image_id: str) -> None:
        with self._transaction() as database:
            database.execute("delete from cached_images where image_id = ?", (image_id,))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction on a new connection."""
        # None is kept: it must not cross a fork, and an operator may have removed the file.
        with suppress(OSError):
            self._path.touch(0o600, exist_ok=False)  # SQLite would let everyone read it
        try:
            with closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as database, database:
                database.execute(_TABLE)
                yield database
        except sqlite3.Error as error:
            raise Unavailable(f"The cache's index cannot be used: {error}.") from error
