"""The `glance_core.stores` port: where bytes live.

A store only moves bytes; the core limits, hashes and inspects them. It is shared by all threads, and
`glance_core.testing.StoreContract` tests each promise made here. Messages of its errors reach users, so
they hold no credentials.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, runtime_checkable

from glance_core.model.caller import Caller
from glance_core.model.image import Location


@dataclass(frozen=True, kw_only=True)
class Fence:
    """Keeps a delete that comes late, from a worker that froze, away from newer data of the same name.

    `confirm` raises if the worker has lost its right to the name. Once it has returned, nobody else writes under
    that name for `seconds`. So first tie the delete to the present object or to that time, then confirm, then delete.
    """

    confirm: Callable[[], None]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Access:
    """A request to a store. It carries the caller, for the backends that act with the user's token.

    Only a delete has a `fence`, and only if the name may be used again. The core has confirmed it just before.
    """

    caller: Caller
    fence: Fence | None = None


@dataclass(frozen=True, kw_only=True)
class Read(Access):
    """A request to read `length` bytes from `offset`; to the end if `length` is None or reaches past it."""

    offset: int = 0
    length: int | None = None


@dataclass(frozen=True, kw_only=True)
class Write(Access):
    """A request to store an image's data.

    Both ids are safe as file names. `attempt_id` is unique, and `size` is None if it is not known.
    The formats are those of the data that follows. They are None for staging and for `abandon`.
    """

    image_id: str
    attempt_id: str
    size: int | None = None
    disk_format: str | None = None
    container_format: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stat:
    """What a store knows about one object.

    Give the `image_id` that the data was written for, and only admins and services can add it to another image.
    """

    size: int
    image_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Something that a store holds. `name` tells the operator what, and holds no credentials.

    An image's data has an `image_id` and a `location`; an unfinished attempt has an `image_id` and an `attempt`,
    which only the store interprets. Whatever the store would not have written has none of these.
    """

    name: str
    size: int | None
    modified_at: datetime | None
    image_id: str | None = None
    location: Location | None = None
    attempt: str | None = None


class Reader(Protocol):
    """An open range of one stored object, used by one thread at a time."""

    @property
    def size(self) -> int | None:
        """The size of the whole object, whatever the range; None if the backend does not tell."""

    def read(self, size: int, /) -> bytes:
        """Return from 1 to `size` bytes, or none at the end of the range. May raise `StoreUnavailable`."""

    def close(self) -> None:
        """Let go of the object. Safe to repeat."""


@runtime_checkable
class Rejectable(Protocol):
    """Optional, on a reader that `open_download` returns: hearing that its bytes were not the image's."""

    def reject(self) -> None:
        """Drop what was read from, so that the next download does not get it."""


@runtime_checkable
class FileBacked(Protocol):
    """Optional, on a reader: the object is a local file, which the kernel can send without copying."""

    def fileno(self) -> int:
        """Return a descriptor of the whole object, positioned at the next byte that `read` would return."""


class Writer(Protocol):
    """One attempt to store an image's bytes. Readers see nothing until `commit`.

    Its calls never overlap, but may come from different threads.
    """

    def write(self, chunk: bytes | memoryview, /) -> None:
        """Append all of `chunk`, which is valid only during the call.

        Raise `StoreFull` or `StoreUnavailable` on failure.
        """

    def commit(self) -> Location:
        """Make the bytes durable and readable. Raise `AlreadyStored` rather than overwrite."""

    def abort(self) -> None:
        """Discard this attempt and no other. Safe to repeat; does nothing after `commit` has returned."""


class Store(Protocol):
    """A place from which image data can be read."""

    def owns(self, url: str, /) -> bool:
        """Return whether the URL lies in this store. Answer from the URL alone, and never raise."""

    def open(self, url: str, request: Read, /) -> Reader:
        """Open a range of an object. Raise `DataNotFound` or `StoreUnavailable` at once, not on the first read."""

    def stat(self, url: str, request: Access, /) -> Stat:
        """Measure an object. Raise `DataNotFound` or `StoreUnavailable`."""


@runtime_checkable
class WritableStore(Store, Protocol):
    """A store that also takes and deletes data."""

    def create(self, request: Write, /) -> Writer:
        """Begin an attempt. Attempts for one image may run at once; the first to commit wins."""

    def delete(self, url: str, request: Access, /) -> None:
        """Remove the object for good. Raise `DataNotFound`, `DataInUse` or `StoreUnavailable`."""


@runtime_checkable
class Buffering(Protocol):
    """Optional, on a writable store: telling the memory budget what a writer needs. Without it, 4 MiB is assumed."""

    def memory_per_write(self) -> int:
        """Return the most bytes that one writer holds, apart from what it borrows from the `Budget`."""


@runtime_checkable
class Recoverable(Protocol):
    """Optional, on a writable store: cleaning up after a worker that died. Without it, partial data stays."""

    def abandon(self, request: Write, /) -> Sequence[Location]:
        """Discard the unfinished data of this attempt, if possible so that it can no longer commit.

        Then return what the store holds under the image's name, which the attempt may have committed; the core
        decides whether to delete that. No other attempt for the image is at work. Safe to repeat.
        """


@runtime_checkable
class Listable(Protocol):
    """Optional, on a writable store: telling what it holds. Without it, nobody finds its orphans."""

    def entries(self, request: Access, /) -> Iterator[Entry]:
        """Stream everything, in any order. What comes or goes meanwhile may be left out. Raise `StoreUnavailable`."""

    def find(self, image_id: str, request: Access, /) -> Sequence[Location]:
        """Return what is committed under the image's name, whoever wrote it."""

    def identity(self, url: str, request: Access, /) -> str:
        """Return text that is equal for all URLs and stores that reach this object, and if possible for no others.

        Raise `DataNotFound` or `StoreUnavailable`.
        """

    def discard(self, entry: Entry, request: Access, /) -> None:
        """Remove this unfinished attempt and no other. Safe to repeat."""


@runtime_checkable
class Described(Protocol):
    """Optional, on a store: settings that /v2/info/stores/detail shows to admins and services."""

    def describe(self) -> Mapping[str, object]:
        """Return values that JSON can hold, and no secrets."""


@runtime_checkable
class ChecksLocations(Protocol):
    """Optional, on a store: a say in which of its URLs may be added to an image as a location."""

    def check_location(self, url: str, /) -> None:
        """Raise `Invalid` to refuse a URL that the store owns. It is called before the store is asked for the data."""


@runtime_checkable
class ChecksReadiness(Protocol):
    """Optional, on a store: telling whether it can be used now. Without it, a `Listable` store is asked to `find`."""

    def check_readiness(self, request: Access, /) -> None:
        """Raise `StoreUnavailable` if it cannot be reached or written. Be cheap, and leave nothing behind.

        A full store is ready, since it still serves downloads and the deletes that make room.
        """


@runtime_checkable
class TellsFreeSpace(Protocol):
    """Optional, on a writable store: its free space, for `store usage` and the metrics."""

    def free_bytes(self, request: Access, /) -> int | None:
        """Return how much more it can take, or None if the backend does not tell. Raise `StoreUnavailable`."""
