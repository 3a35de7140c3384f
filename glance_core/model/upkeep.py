"""What checking and draining the stores report."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Self


class Kind(StrEnum):
    MISSING = "missing"
    WRONG_SIZE = "wrong_size"
    WRONG_HASH = "wrong_hash"
    UNREACHABLE = "unreachable"
    ORPHAN = "orphan"
    PARTIAL = "partial"
    UNKNOWN = "unknown"  # named as an image, but as none of this catalog
    FOREIGN = "foreign"  # not named as an image
    BUSY = "busy"
    PENDING_DELETE = "pending_delete"
    MOVE = "move"


class Outcome(StrEnum):
    LEFT = "left"
    PLANNED = "planned"  # by a dry run
    DONE = "done"
    SKIPPED = "skipped"  # nothing is wrong


@dataclass(frozen=True, kw_only=True)
class StoreFinding:
    """`name`, `size` and `modified_at` are those of something that a store listed. No field holds a URL."""

    kind: Kind
    outcome: Outcome = Outcome.LEFT
    store: str | None = None
    image_id: str | None = None
    name: str | None = None
    size: int | None = None
    modified_at: datetime | None = None
    detail: str

    def ended(self, outcome: Outcome, remark: object) -> Self:
        return replace(self, outcome=outcome, detail=f"{self.detail} {remark}")


class Meter:
    """Told how far the work is. This one shows nothing."""

    def begin(self, stage: str, total: int | None) -> None:
        """A stage of `total` items begins."""

    def step(self) -> None:
        """One item is done."""

    def read(self, count: int) -> None:
        """So many more bytes of image data were read."""
