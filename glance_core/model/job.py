"""A periodic job as the operator sees it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    """A job, and for the scope `cluster` its last run. Nobody keeps track of the runs of the scope `process`.

    `ended_at` is None while the run goes on, or if it was cut short. `error` says why it failed.
    """

    name: str
    scope: str
    every: float
    is_running: bool = False
    host: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    error: str | None = None
