"""What the library gives, and the API shows, of a family. Times are in UTC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from glance_core import Status, Visibility


class BuildState(StrEnum):
    CANDIDATE = "candidate"  # has never been current
    CURRENT = "current"
    SUPERSEDED = "superseded"  # by a later one, and may be fallen back on
    WITHDRAWN = "withdrawn"  # only a user makes it current again


@dataclass(frozen=True, kw_only=True)
class Build:
    """One image of a family. It is `expired` if retention would delete it now."""

    id: str
    state: BuildState
    status: Status
    version: str | None
    protected: bool
    created_at: datetime
    expired: bool


@dataclass(frozen=True, kw_only=True)
class Family:
    """A name in a project. `current` is the id of its one visible build, and `builds` has them all, newest first.

    It is `checking` while a check of its source is due or runs, with its import. A listing leaves `builds` empty.
    Another project sees neither the source, nor its checks, nor any build but the current one.
    """

    name: str
    owner: str
    promote: str
    keep: int | None
    keep_days: float | None
    visibility: Visibility | None
    current: str | None
    created_at: datetime
    updated_at: datetime
    source: Mapping[str, object] | None = None
    checking: bool = False
    last_check: datetime | None = None
    last_success: datetime | None = None
    last_error: str | None = None
    next_check: datetime | None = None
    builds: Sequence[Build] = ()


@dataclass(frozen=True, kw_only=True)
class Change:
    """One entry of a family's history. `previous_id` is the build that was current until then."""

    id: int
    time: datetime
    action: str
    image_id: str | None
    previous_id: str | None
    user_id: str | None
    project_id: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Pruned:
    """The builds that retention deleted, and those that it had to spare, each with the cause."""

    deleted: Sequence[str]
    spared: Mapping[str, str]
