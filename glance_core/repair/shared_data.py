"""Which images point at a piece of stored data, however their locations spell the way to it."""

import sqlite3
from contextlib import suppress

from glance_core import ports
from glance_core.errors import DataNotFound, StoreUnavailable, Unavailable
from glance_core.model.image import Location
from glance_core.repair.inventory import Holdings
from glance_core.runtime.assembly import Parts


class References:
    """Locations that wait for the scrubber count too. An index on disk names candidates, which are read anew."""

    def __init__(self, parts: Parts, request: ports.Access) -> None:
        self._parts, self._request = parts, request
        self._holdings = Holdings(parts)
        self._index = sqlite3.connect("", check_same_thread=False)  # a temporary file, gone when it is closed
        self._index.execute("CREATE TABLE marks (mark BLOB, image_id TEXT, PRIMARY KEY (mark, image_id))")
        self._indexed_to, self._has_sealed_urls = 0, False

    def close(self) -> None:
        self._index.close()

    def users(self, location: Location, image_id: str) -> set[str]:
        """The ids of the images that may need this data, which is stored as that of `image_id`."""
        marks = self._marks(location) | {_name(location)}
        try:
            self._catch_up()
            query = "SELECT image_id FROM marks WHERE mark = ?"
            candidates = {image_id} | {found for mark in marks for (found,) in self._index.execute(query, [mark])}
        except sqlite3.Error as error:
            raise Unavailable(f"The temporary index of locations cannot be written: {error}.") from None
        if self._has_sealed_urls:
            raise StoreUnavailable("Some location cannot be read: metadata_encryption_key is missing or wrong.")
        copies_of = self._parts.repository.inventory.copies_of
        return {
            each for each in candidates if any(marks & self._marks(self._holdings.opened(it)) for it in copies_of(each))
        }

    def _catch_up(self) -> None:
        for key, image_id, location, *_ in self._holdings.copies(self._indexed_to):
            rows = [(mark, image_id) for mark in self._marks(location) | {_name(location)}]
            self._index.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", rows)
            self._indexed_to = key
            self._has_sealed_urls |= ":" not in location.url

    def _marks(self, location: Location) -> set[bytes]:
        """What a location leads to. Where no store can tell, it is taken to be anything of the same name."""
        stores, marks = self._parts.stores, {_mark("url", location.url)}
        holder, is_resolved = stores.id_of(location), False
        for store_id, backend in stores.backends.items():
            driver = backend.driver
            if store_id != holder and not driver.owns(location.url):
                continue
            with suppress(DataNotFound, StoreUnavailable):
                if isinstance(driver, ports.Listable):
                    marks.add(_mark("identity", driver.identity(location.url, self._request)))
                # A read-only store may be a web server in front of another store's folder.
                is_resolved |= store_id == holder and isinstance(driver, ports.WritableStore)
        return marks if is_resolved else marks | {_name(location)}


def _name(location: Location) -> bytes:
    return _mark("name", location.url.rstrip("/").rpartition("/")[2])


def _mark(kind: str, text: str) -> bytes:
    return f"{kind} {text}".encode(errors="backslashreplace")
