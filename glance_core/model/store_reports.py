"""What checking, draining and measuring the stores report."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum


class Kind(StrEnum):
    MISSING = "missing"
    WRONG_SIZE = "wrong_size"
    WRONG_HASH = "wrong_hash"
    UNREADABLE = "unreadable"  # it opens, and fails part of the way
    UNREACHABLE = "unreachable"
    ORPHAN = "orphan"
    PARTIAL = "partial"
    UNKNOWN = "unknown"  # named as an image, but as none of this catalog
    FOREIGN = "foreign"  # not named as an image
    BUSY = "busy"
    PENDING_DELETE = "pending_delete"
    MOVE = "move"
    STRANDED = "stranded"  # Glance began work on the image, and fell silent
    STAGED = "staged"  # the image waits for its import
    SETTLED = "settled"  # the image shows no work


class Outcome(StrEnum):
    LEFT = "left"
    PLANNED = "planned"  # by a dry run
    DONE = "done"
    SKIPPED = "skipped"  # nothing is wrong


@dataclass(frozen=True, kw_only=True)
class StoreFinding:
    """One thing that a check or a drain found or did.

    `name`, `size` and `modified_at` are those of something that a store listed. No field holds a URL.
    """

    kind: Kind
    outcome: Outcome = Outcome.LEFT
    store: str | None = None
    image_id: str | None = None
    name: str | None = None
    size: int | None = None
    modified_at: datetime | None = None
    detail: str


def with_outcome(finding: StoreFinding, outcome: Outcome, remark: object) -> StoreFinding:
    return replace(finding, outcome=outcome, detail=f"{finding.detail} {remark}")


@dataclass(frozen=True, kw_only=True)
class StoreUsage:
    """What the catalog says that a store holds. The `pending` data is apart: it waits for the scrubber.

    `store` is empty for data that no store is known to hold.
    """

    store: str
    is_configured: bool = True
    copies: int = 0
    bytes: int = 0
    pending_copies: int = 0
    pending_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class ProjectUsage:
    """What the catalog says that a project holds: in each store that has data of it, and staged on any node.

    `project` is None for the images that have no owner.
    """

    project: str | None
    stores: tuple[StoreUsage, ...] = ()
    staged_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class StagingUsage:
    """This node's staging folder, as it is on the disk. Unfinished files count."""

    files: int
    bytes: int
    free_bytes: int | None


def usage_of(store: str, copies: int, size: int, *, is_pending: bool) -> StoreUsage:
    if is_pending:
        return StoreUsage(store=store, pending_copies=copies, pending_bytes=size)
    return StoreUsage(store=store, copies=copies, bytes=size)


def added(total: StoreUsage, part: StoreUsage) -> StoreUsage:
    counts = ("copies", "bytes", "pending_copies", "pending_bytes")
    return replace(total, **{name: getattr(total, name) + getattr(part, name) for name in counts})


class Meter:
    """Receives the progress of a check or a drain. Subclass it to show that; this one shows nothing."""

    def begin(self, stage: str, total: int | None) -> None:
        """Note that a stage of `total` items begins."""

    def step(self) -> None:
        """Note that one item is done."""

    def read(self, count: int) -> None:
        """Note that `count` more bytes of image data were read."""
