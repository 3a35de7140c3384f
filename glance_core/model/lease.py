"""A lease: the record of work in flight, which says enough for any worker to undo it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from glance_core.errors import Conflict
from glance_core.model.image import Location


class Work(StrEnum):
    """The kinds of work that take a lease. The values are stored in the database."""

    UPLOAD = "upload"
    STAGE = "stage"
    IMPORT = "import"
    LOCATION = "location"
    TASK = "task"  # the older kind of import, which makes its own image
    COPY = "copy"  # by a repair or a drain
    DELETE = "delete"
    REMOVE = "remove"  # some of an image's copies


WITH_TASK = (Work.IMPORT, Work.LOCATION, Work.TASK)


@dataclass(frozen=True, kw_only=True)
class Lease:
    """One piece of work in flight. `id` is also that of its task, if any. `holder` changes at each takeover."""

    id: str
    holder: str
    work: Work
    seconds: float
    image_id: str | None = None
    stores: tuple[str, ...] = ()  # may hold partial data
    committing: tuple[str, ...] = ()  # may hold whole data that the image's record lacks
    is_done: bool = False  # the image has its outcome, and only the task's record lags
    takeovers: int = 0
    locations: tuple[Location, ...] = ()  # have left the record, and their data is to be deleted

    @property
    def attempt_id(self) -> str:
        return self.id.replace("-", "")


def refuse_during_delete(leases: Sequence[Lease]) -> None:
    if any(each.work is Work.DELETE for each in leases):
        raise Conflict("The image is being deleted.")


def refuse_during_removal(leases: Sequence[Lease], *, stores: Collection[str]) -> None:
    """Refuse new data for a store from which the image's old data, of the same name, has yet to be deleted."""
    for store_id in (name for each in leases if each.work is Work.REMOVE for name in each.stores if name in stores):
        raise Conflict(f"The image's copy in store {store_id} is being removed; try again when it is gone.")


class Action(Enum):
    TAKE = auto()
    KEEP = auto()
    END = auto()


@dataclass(frozen=True)
class LeaseWrite:
    action: Action
    lease: Lease


class LeaseLost(Conflict):
    def __init__(self) -> None:
        super().__init__("The work was cancelled, or was silent for too long and has been undone.")
