"""What keeps the families: the hook in each write of an image, the listener, and the jobs."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import ColumnElement, select, tuple_

from glance_core import Caller, Glance, Image, PluginContext, Task, get_logger
from glance_core.errors import GlanceError, one_line, quoted
from glance_core.ports import Event, Periodic, Series, hookimpl
from glance_plugins.families import promotion, records, retention, series, subscription
from glance_plugins.families.history import PROMOTIONS
from glance_plugins.families.records import FamilyRecord
from glance_plugins.families.subscription import Subscriptions
from glance_plugins.families.tables import families
from glance_plugins.sql import Database, Transaction, Transactions, baseline, equals

LOG = get_logger(__name__)
CHECK_SECONDS, REPAIR_SECONDS, RETENTION_SECONDS = 5, 30, 3600
_RECENT = timedelta(minutes=5)

Checkpoint = Callable[[], None]


class Keeper:
    def __init__(self, context: PluginContext) -> None:
        self.is_on = False
        self._glance, self._subscriptions = context.shared(Glance), context.shared(Subscriptions)
        self._database, self._transactions = context.shared(Database), context.shared(Transactions)

    @hookimpl
    def write_image(self, transaction: Transaction, old: Image | None, new: Image) -> None:
        promotion.on_write(transaction, old, new)

    @hookimpl(trylast=True)  # so that a promotion is told before the deletes that follow from it
    def on_event(self, event: Event) -> None:
        subject, (kind, _, action) = event.subject, event.name.partition(".")
        if isinstance(subject, Task) and action == "failure":
            if subject.user_id == subscription.USER:
                for family in self._find(equals(families.c.owner, subject.owner), families.c.due_at.is_not(None)):
                    self._subscriptions.conclude(family)
        elif kind == "family" and isinstance(subject, Mapping):
            if action == "check":
                self._glance.monitor.record(series.CHECKS, "failure" if subject["error"] else "success")
                if subject["error"]:
                    LOG.warning("The check of family %s failed: %s", quoted(subject["name"]), subject["error"])
            if action in PROMOTIONS:
                self._glance.monitor.record(series.PROMOTIONS, action)
                LOG.info(
                    "Image %s is now family %s. %s", subject["image_id"], quoted(subject["name"]), subject["reason"]
                )
            if action in (*PROMOTIONS, "hold"):
                self._prune(subject["owner"], subject["name"], lambda: None)

    @hookimpl
    def periodic_jobs(self) -> list[Periodic]:
        return [
            Periodic("family-checks", every=CHECK_SECONDS, run=self._check, only_if=partial(self._has, _is_due)),
            Periodic("family-repair", every=REPAIR_SECONDS, run=self._repair, only_if=partial(self._has, _has_changed)),
            Periodic("family-retention", every=RETENTION_SECONDS, run=self._retain),
        ]

    @hookimpl
    def metric_series(self) -> list[Series]:
        return series.all_series(self._database)

    def _check(self, glance: Glance, checkpoint: Checkpoint) -> None:
        _each(self._find(_is_due()), lambda family: self._subscriptions.advance(family, checkpoint), checkpoint)

    def _repair(self, glance: Glance, checkpoint: Checkpoint) -> None:
        _each(self._find(_has_changed()), self._settle, checkpoint)

    def _retain(self, glance: Glance, checkpoint: Checkpoint) -> None:
        def settle_and_prune(family: FamilyRecord) -> None:
            self._settle(family)
            self._prune(family.owner, family.name, checkpoint)

        _each(self._find(), settle_and_prune, checkpoint)

    def _settle(self, family: FamilyRecord) -> None:
        """Repair what was written without the hook. Nobody knows by whom, so this has no rights."""

        def work(transaction: Transaction) -> None:
            if now := records.lock(transaction, family.owner, family.name):
                promotion.settle(transaction, now)

        self._transactions.run(self._glance.acting_as(Caller(project_id=family.owner, user_id="repair")), work)

    def _prune(self, owner: str, name: str, checkpoint: Checkpoint) -> None:
        def expired(transaction: Transaction) -> list[Image]:
            family = records.read(transaction.connection, owner, name)
            return retention.read_expired(transaction, family) if family else []

        session = self._glance.as_admin(owner, user_id="retention")
        retention.delete(session, self._transactions.read(session, expired), checkpoint)

    def _find(self, *conditions: ColumnElement[bool]) -> list[FamilyRecord]:
        return self._database.read(lambda connection: records.find(connection, *conditions))

    def _has(self, condition: Callable[[], ColumnElement[bool]]) -> bool:
        first = select(families.c.id).where(condition()).limit(1)
        return self._database.read(lambda connection: connection.scalar(first)) is not None


def factory(context: PluginContext) -> Keeper:
    keeper = context.shared(Keeper)
    keeper.is_on = True
    return keeper


def _is_due() -> ColumnElement[bool]:
    return families.c.due_at <= time.time()


def _has_changed() -> ColumnElement[bool]:
    """Match the families with a build that was changed lately. The current one may have been renamed."""
    images = baseline.images.c
    recent = select(images.id).where(images.updated_at >= datetime.now(UTC) - _RECENT)
    by_name = tuple_(families.c.owner, families.c.name).in_(recent.with_only_columns(images.owner, images.name))
    return by_name | families.c.current_id.in_(recent)


def _each(found: list[FamilyRecord], work: Callable[[FamilyRecord], None], checkpoint: Checkpoint) -> None:
    """Do the work for each family, so that one's failure holds up no other."""
    for family in found:
        checkpoint()
        try:
            work(family)
        except GlanceError as error:
            checkpoint()
            LOG.error("Family %s of project %s: %s", quoted(family.name), quoted(family.owner), one_line(error))
