"""The `upkeep` jobs: `heal` replaces the copies that have failed, and `scrub` reads all data to find rot early."""

import logging
import time
from collections.abc import Callable

from oslo_config import cfg

from glance_core import Glance, Meter, PluginContext, StoreFinding, get_logger
from glance_core.ports import Periodic, hookimpl

LOG = get_logger(__name__)

SECTION = "integrity"
OPTS = [
    cfg.FloatOpt(
        "scrub_days",
        default=0.0,
        min=0,
        max=36500,
        help="Read and verify every copy of every image once in so many days. 0 turns that off.",
    ),
    cfg.FloatOpt(
        "scrub_mib_per_second", default=20.0, min=0.001, metavar="MIB", help="How fast the scrub reads, in all."
    ),
]
HEAL_SECONDS, SCRUB_SECONDS = 5, 3600


class Upkeep:
    def __init__(self, context: PluginContext) -> None:
        self._context, self._options = context, context.options(OPTS, SECTION)

    @hookimpl
    def periodic_jobs(self) -> list[Periodic]:
        jobs = [Periodic("heal", every=HEAL_SECONDS, run=_heal, only_if=self._has_damage)]
        if seconds := self._options.scrub_days * 86400:
            jobs.append(Periodic("scrub", every=min(seconds, SCRUB_SECONDS), run=self._scrub))
        return jobs

    def _has_damage(self) -> bool:
        return bool(self._context.shared(Glance).as_admin().storage.damaged(limit=1))

    def _scrub(self, glance: Glance, checkpoint: Callable[[], None]) -> None:
        meter = _Pace(checkpoint, self._options.scrub_mib_per_second * (1 << 20))
        for finding in glance.as_admin().storage.scrub(self._options.scrub_days * 86400, meter=meter):
            _log(finding)


def _heal(glance: Glance, checkpoint: Callable[[], None]) -> None:
    for finding in glance.as_admin().storage.heal(meter=_Pace(checkpoint)):
        _log(finding)


def _log(finding: StoreFinding) -> None:
    level = logging.WARNING if finding.outcome == "done" else logging.ERROR
    LOG.log(level, "Image %s in store %s: %s", finding.image_id, finding.store, finding.detail)


class _Pace(Meter):
    """Keeps a job's reading to a rate, and lets it be stopped."""

    def __init__(self, checkpoint: Callable[[], None], bytes_per_second: float = float("inf")) -> None:
        self._checkpoint, self._rate, self._due = checkpoint, bytes_per_second, time.monotonic()

    def step(self) -> None:
        self._checkpoint()

    def read(self, count: int) -> None:
        self._due = max(self._due, time.monotonic() - 1) + count / self._rate  # a pause earns one second at most
        self._checkpoint()
        while (left := self._due - time.monotonic()) > 0:
            time.sleep(min(left, 0.25))
            self._checkpoint()
