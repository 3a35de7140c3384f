"""An image's record, and the places where its data lies."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from glance_core.model.values import identifier, is_usable_hash

RESERVED_PREFIX = "os_glance"  # properties that only the service writes


class Status(StrEnum):
    QUEUED = "queued"
    SAVING = "saving"
    ACTIVE = "active"
    KILLED = "killed"
    DELETED = "deleted"
    UPLOADING = "uploading"
    IMPORTING = "importing"
    PENDING_DELETE = "pending_delete"
    DEACTIVATED = "deactivated"


class Visibility(StrEnum):
    COMMUNITY = "community"
    PUBLIC = "public"
    PRIVATE = "private"
    SHARED = "shared"


@dataclass(frozen=True, slots=True)
class Location:
    """One copy of an image's data. The URL may hold credentials, so `repr` leaves it out."""

    url: str = field(repr=False)
    metadata: Mapping[str, object] = field(default_factory=dict)

    @property
    def store(self) -> str | None:
        """The id of the store that holds the copy; None in the single-store config style."""
        store = self.metadata.get("store")
        return store if isinstance(store, str) and store else None


@dataclass(frozen=True, kw_only=True, slots=True)
class Image:
    """An image as it was when it was read. Times are in UTC and carry their zone."""

    id: str
    created_at: datetime
    updated_at: datetime
    status: Status = Status.QUEUED
    name: str | None = None
    owner: str | None = None
    visibility: Visibility = Visibility.SHARED
    protected: bool = False
    os_hidden: bool = False
    disk_format: str | None = None
    container_format: str | None = None
    min_disk: int = 0
    min_ram: int = 0
    size: int | None = None
    virtual_size: int | None = None
    checksum: str | None = None
    os_hash_algo: str | None = None
    os_hash_value: str | None = None
    tags: frozenset[str] = frozenset()
    properties: Mapping[str, str | None] = field(default_factory=dict)
    locations: tuple[Location, ...] = ()

    @property
    def recorded_hash(self) -> tuple[str, str] | None:
        """The best hash to verify the data with, as a hashlib name and a digest in lower case; None if it has none."""
        if self.os_hash_algo and self.os_hash_value and is_usable_hash(self.os_hash_algo):
            return self.os_hash_algo, self.os_hash_value.lower()
        return ("md5", self.checksum.lower()) if self.checksum else None


ImageId = Image | UUID | str


def id_of_image(image: ImageId) -> str:
    return image.id if isinstance(image, Image) else identifier("An image", image)


@dataclass(frozen=True, kw_only=True)
class Content:
    """What one pass over an image's data measured."""

    size: int
    virtual_size: int | None
    checksum: str
    os_hash_algo: str
    os_hash_value: str
    fast_digest: str


def with_content(image: Image, content: Content) -> Image:
    return replace(image, **{name: value for name, value in asdict(content).items() if name != "fast_digest"})
