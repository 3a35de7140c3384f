"""Which images point at the same stored object, however their locations spell the way to it."""

import sqlite3
from contextlib import suppress

from glance_core import ports
from glance_core.errors import DataNotFound, StoreUnavailable, Unavailable
from glance_core.model.image import Location
from glance_core.model.locations import UNREADABLE, is_unreadable
from glance_core.repair.inventory import all_copies
from glance_core.work.call import Call


class SharedData:
    """A temporary index of every location, including those that wait for the scrubber.

    Two locations may lead to one object if they share a key. The index only names candidates, which are read anew.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._index = sqlite3.connect("", check_same_thread=False)  # a temporary file, gone when it is closed
        self._index.execute("CREATE TABLE keys (key BLOB, image_id TEXT, PRIMARY KEY (key, image_id))")
        self._indexed_to, self._has_unreadable_urls = 0, False

    def close(self) -> None:
        self._index.close()

    def users(self, location: Location, image_id: str) -> set[str]:
        """Return the ids of the images that may need this data, which is stored as that of `image_id`."""
        keys = self._keys(location) | {_name_key(location)}
        try:
            self._catch_up()
            query = "SELECT image_id FROM keys WHERE key = ?"
            candidates = {image_id} | {found for key in keys for (found,) in self._index.execute(query, [key])}
        except sqlite3.Error as error:
            raise Unavailable(f"The temporary index of locations cannot be written: {error}.") from None
        if self._has_unreadable_urls:
            raise StoreUnavailable(f"Some location {UNREADABLE}")
        copies_of = self._call.repository.inventory.copies_of
        return {each for each in candidates if any(keys & self._keys(copy) for copy in copies_of(each))}

    def _catch_up(self) -> None:
        for copy in all_copies(self._call, self._indexed_to):
            rows = [(key, copy.image_id) for key in self._keys(copy.location) | {_name_key(copy.location)}]
            self._index.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", rows)
            self._indexed_to = copy.key
            self._has_unreadable_urls |= is_unreadable(copy.location)

    def _keys(self, location: Location) -> set[bytes]:
        """Return a location's URL and its object's identity. Where no store can tell that, add the object's name."""
        stores, keys = self._call.stores, {_key("url", location.url)}
        holder, is_resolved = stores.id_of(location), False
        for store_id, backend in stores.backends.items():
            driver = backend.driver
            if store_id != holder and not driver.owns(location.url):
                continue
            with suppress(DataNotFound, StoreUnavailable):
                if isinstance(driver, ports.Listable):
                    keys.add(_key("identity", driver.identity(location.url, ports.Access(caller=self._call.caller))))
                # A read-only store may be a web server in front of another store's folder.
                is_resolved |= store_id == holder and isinstance(driver, ports.WritableStore)
        return keys if is_resolved else keys | {_name_key(location)}


def _name_key(location: Location) -> bytes:
    return _key("name", location.url.rstrip("/").rpartition("/")[2])


def _key(kind: str, text: str) -> bytes:
    return f"{kind} {text}".encode(errors="backslashreplace")
