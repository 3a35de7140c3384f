"""A periodic job, which a plugin brings through the hook `periodic_jobs`."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

LONGEST_PERIOD = 366 * 86400


@dataclass(frozen=True)
class Periodic:
    """Work that servers repeat: `run(glance, checkpoint)` is called every so many seconds, on a thread of its own.

    With the scope `cluster`, one process of all that share the database runs it, under a lease, and the time of its
    last run outlives restarts. With `process`, each process runs it. Either kind runs as soon as it is due, so a new
    job runs at once. A run that raises is logged, and the next one comes at the usual time.

    Call `checkpoint()` every second or so, and before each change. It raises once the service closes or the lease
    is lost, and then the run must end. A run that was cut short starts again elsewhere, so make it safe to repeat.

    If `only_if()` is false, this process passes up a scheduled run. A run that the operator asks for does not ask it.
    """

    name: str
    _: KW_ONLY
    every: float
    run: Callable[[Any, Callable[[], None]], object]
    scope: Literal["cluster", "process"] = "cluster"
    only_if: Callable[[], bool] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", self.name):
            raise ValueError(f"a job's name must be 1 to 64 lower-case letters, digits, or _ . -; not {self.name!r}")
        if not isinstance(self.every, int | float) or not 0 < self.every <= LONGEST_PERIOD:
            raise ValueError(f"job {self.name}: every must be a number of seconds, above 0 and up to a year")
        if self.scope not in ("cluster", "process"):
            raise ValueError(f"job {self.name}: scope must be 'cluster' or 'process', not {self.scope!r}")
