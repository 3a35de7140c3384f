"""The catalog's storage. Private: only the built-in `sql` plugin implements it.

A repository decides nothing about access. It raises `Unavailable` when its database is out of reach. No
method is called with another's transaction open, and none spans store I/O.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from glance_core.model.image import Image, Location
from glance_core.model.lease import Action, Lease, LeaseLost, LeaseWrite, Work
from glance_core.model.member import Member, MemberStatus
from glance_core.model.query import ImageQuery, Order, shown_time_bounds
from glance_core.model.state_machine import REMOVED
from glance_core.model.store_reports import StoreUsage, usage_of
from glance_core.model.task import Task
from glance_core.model.usage import Usage
from glance_core.model.values import is_storable
from glance_core.model.visibility import Viewer

__all__ = [
    "REMOVED",
    "Action",
    "Copy",
    "ImageQuery",
    "ImageRepository",
    "Lease",
    "LeaseLost",
    "LeaseWrite",
    "MemberRepository",
    "Order",
    "Repository",
    "StoreUsage",
    "TaskRepository",
    "Viewer",
    "Work",
    "is_storable",
    "shown_time_bounds",
    "usage_of",
]


class ImageRepository(Protocol):
    def add(self, image: Image) -> None:
        """Raise `Conflict` if the id was ever used."""

    def get(self, image_id: str, *, or_deleted: bool = False) -> Image | None: ...

    def find(self, query: ImageQuery, viewer: Viewer, *, after: Image | None) -> Sequence[Image]: ...

    def update(self, image_id: str, change: Callable[[Image], Image], lease: LeaseWrite | None = None) -> Image:
        """Apply `change` to the present record, with no other writer in between, and store what differs.

        `change` is pure, for it may run again after a deadlock. If it raises, nothing is written. A status
        in `REMOVED` deletes the image with its properties, tags, locations and members. Raise `NotFound`
        if the image is absent or deleted. `lease` is written in the same transaction.
        """

    def usage(self, project_id: str) -> Usage: ...


class MemberRepository(Protocol):
    def get(self, image_id: str, member_id: str) -> Member | None: ...

    def find(self, image_id: str) -> Sequence[Member]: ...

    def add(self, member: Member, *, check_count: Callable[[int], None]) -> None:
        """Call `check_count` with the number that there will be. Raise `Conflict` for a second addition."""

    def set_status(self, member: Member, status: MemberStatus) -> Member:
        """Raise `NotFound` if the membership has ended."""

    def remove(self, member: Member) -> None:
        """Raise `NotFound` if the membership has ended."""


class TaskRepository(Protocol):
    """Tasks that expired before `now` do not exist for a reader."""

    def add(self, task: Task) -> None: ...

    def get(self, task_id: str, *, now: datetime) -> Task | None: ...

    def find(
        self, equal: Mapping[str, str], *, order: Order, after: Task | None, limit: int | None, now: datetime
    ) -> Sequence[Task]: ...

    def update(self, task_id: str, change: Callable[[Task], Task]) -> Task:
        """As `ImageRepository.update`."""


class PendingDeletes(Protocol):
    """Deleted images that still have data."""

    def due(self, cutoff: datetime, *, after: str, limit: int) -> Sequence[str]:
        """The ids of those deleted by `cutoff`, in order, from the first above `after`."""

    def condemn(self, image_id: str) -> Mapping[int, Location] | None:
        """Put the image beyond restoring, and return its copies by key; None if it has been restored."""

    def forget(self, key: int) -> None:
        """The copy is gone. Until this is said of all of them, the image stays due."""

    def restore(self, image_id: str) -> None:
        """Raise `NotFound`, or `Conflict` unless the image is `pending_delete`."""


class LeaseRepository(Protocol):
    def write(self, write: LeaseWrite) -> None:
        """To keep or end a lease that has another holder, or is gone, raises `LeaseLost`."""

    def renew(self, holders: Collection[str], seconds: float) -> Sequence[Lease]:
        """Return those that are still held. One that has run out can be renewed until it is taken over."""

    def swap(self, old: Lease, new: Lease, *, only_if_expired: bool) -> bool:
        """Replace a lease, if it is still exactly `old`."""

    def expired(self) -> Sequence[Lease]: ...

    def of_image(self, image_id: str) -> Sequence[Lease]: ...

    def recorded_urls(self, image_id: str) -> set[str]:
        """The image's copies as they are stored, including those that wait for the scrubber."""


class Servers(Protocol):
    """The running server processes. The repository knows which release they are."""

    def announce(self, server_id: str, seconds: float) -> None:
        """Count this one as alive for so long."""

    def withdraw(self, server_id: str) -> None: ...


class Copy(NamedTuple):
    key: int  # higher for a later one
    image_id: str
    location: Location
    size: int
    is_pending: bool  # it waits for the scrubber


class Inventory(Protocol):
    """The whole catalog, in batches. Copies are as they are stored, and include those that wait for the scrubber."""

    def count(self) -> int: ...

    def image_ids(self, *, after: str, limit: int) -> Sequence[str]: ...

    def copies(self, *, after: int, limit: int) -> Sequence[Copy]: ...

    def copies_of(self, image_id: str) -> Sequence[Location]: ...

    def filed_under(self, store_id: str, *, after: int, limit: int) -> Sequence[Copy]:
        """Copies whose metadata names the store, by an index. One that Glance wrote may not be filed yet."""

    def not_filed_under(self, store_ids: Collection[str], *, after: int, limit: int) -> Sequence[Copy]: ...

    def filed_usage(self, store_ids: Collection[str]) -> Sequence[StoreUsage]:
        """Of the copies that are filed under these stores, in parts to be added up."""


class Repository(Protocol):
    @property
    def inventory(self) -> Inventory: ...

    @property
    def leases(self) -> LeaseRepository: ...

    @property
    def images(self) -> ImageRepository: ...

    @property
    def members(self) -> MemberRepository: ...

    @property
    def tasks(self) -> TaskRepository: ...

    @property
    def pending(self) -> PendingDeletes: ...

    @property
    def servers(self) -> Servers: ...

    def now(self) -> datetime:
        """The present time, no finer than the database keeps it."""

    def missing_schemas(self) -> Sequence[str]:
        """What the database is too old for. Raise `ConfigError` if it is too new. Leaves no connection open."""

    def disconnect(self) -> None:
        """Close the idle connections, which a forked worker must not inherit."""
