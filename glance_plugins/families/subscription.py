"""Following a source: reading it, starting the import of a new build, and learning how that ended.

A check leaves its state in the family's row at each step, so that any worker can finish it. The build's arrival is
recorded by `promotion.py`, in the transaction that makes it active.
"""

import random
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from oslo_config import cfg
from sqlalchemy import Connection, select

from glance_core import Caller, Glance, PluginContext, Session, Status, get_logger, redacted_document
from glance_core.errors import GlanceError, NotFound, one_line, quoted
from glance_plugins.families import history, promotion, records
from glance_plugins.families.port import Published
from glance_plugins.families.records import FamilyRecord
from glance_plugins.families.sources import Sources, Upstream, disk_format_of
from glance_plugins.families.tables import builds
from glance_plugins.families.versions import natural
from glance_plugins.sql import Database, Transaction, Transactions

LOG = get_logger(__name__)
SECTION = "families"
OPTS = [
    cfg.FloatOpt(
        "check_hours",
        default=6.0,
        min=0.0001,
        max=8784,
        help="Hours between two checks of a family's source. Each wait is up to a tenth shorter, by chance.",
    )
]
USER = "subscription"
METHOD = "web-download"
CLAIM_SECONDS = 60
MAX_ERROR_LENGTH = 2000

Result = TypeVar("Result")


class _Interrupted(BaseException):
    """The check ends with no outcome. It passes any source's `except`, so as not to count as the mirror's fault."""


class Subscriptions:
    def __init__(self, context: PluginContext) -> None:
        self._glance, self._sources = context.shared(Glance), context.shared(Sources)
        self._database, self._transactions = context.shared(Database), context.shared(Transactions)
        self._seconds: float = context.options(OPTS, SECTION).check_hours * 3600

    def advance(self, family: FamilyRecord, checkpoint: Callable[[], None]) -> None:
        """Take the family's check as far as it can go now. If `checkpoint` raises, it stays due for the next worker."""
        self.conclude(family)
        token, renewed_at = uuid.uuid4().hex, time.monotonic()
        claimed = self._change(family, partial(self._claim, token))
        if claimed is None:
            return

        def go_on() -> None:
            nonlocal renewed_at
            try:
                checkpoint()
                if time.monotonic() > renewed_at + CLAIM_SECONDS / 4:
                    renewed_at = time.monotonic()
                    self._while_claimed(claimed, lambda checks: None)
            except GlanceError:
                raise _Interrupted from None

        error, is_interrupted = None, False
        try:
            upstream = self._sources.upstream(claimed.source or {})
            published = self._sources.latest(upstream, go_on)
            if self._database.read(partial(_is_new, claimed, upstream, published)):
                self._start_import(claimed, upstream, published)
        except _Interrupted:
            is_interrupted = True
        except GlanceError as failure:
            error = str(failure)
        except Exception as failure:
            LOG.exception("The source of family %s failed", quoted(family.name))
            error = f"An unexpected {type(failure).__name__} occurred; see the service's log."

        def release(transaction: Transaction, now: FamilyRecord) -> None:
            checks = now.checks
            if checks.claim != token:
                return
            checks.claim = None
            if checks.importing:
                checks.importing["error"] = error
            elif is_interrupted:
                if now.source == claimed.source:  # or else whoever changed it has said when it is due
                    checks.next_check = time.time()
            elif checks.last_check == claimed.checks.last_check:  # or else the new build has arrived already
                _end(transaction, now, error)

        self._change(family, release)
        self.conclude(family)

    def conclude(self, family: FamilyRecord) -> None:
        """If the import of a build has failed, delete its image, and try once more or record the cause."""
        found = self._database.read(partial(records.read, owner=family.owner, name=family.name))
        if found is None or (importing := found.checks.importing) is None or found.checks.is_claimed:
            return
        session, image_id = self._session(family), importing["image_id"]
        cause, has_ended = importing.get("error") or "The import was interrupted, or its image deleted.", True
        with suppress(NotFound):
            status, tasks = session.images.get(image_id).status, session.tasks.of_image(image_id)
            has_ended = status not in (Status.IMPORTING, Status.SAVING) and all(each.has_ended for each in tasks)
            if has_ended and status is Status.QUEUED:
                cause = tasks[-1].message if tasks and tasks[-1].message else cause
                try:
                    session.images.delete(image_id, only_if=lambda image: image.status is Status.QUEUED)
                except GlanceError as error:
                    LOG.warning("Image %s of a failed check stays: %s", image_id, one_line(error))

        def record(transaction: Transaction, now: FamilyRecord) -> None:
            if has_ended:
                promotion.settle(transaction, now)  # a worker of an earlier release may have made it active
            checks = now.checks
            if not has_ended or checks.importing is None or checks.importing["image_id"] != image_id:
                return
            if checks.is_retry or now.source is None:
                _end(transaction, now, cause)
            else:  # a mirror may have moved on between its list and its file
                checks.importing, checks.is_retry, checks.next_check = None, True, time.time()

        self._change(family, record)

    def _claim(self, token: str, transaction: Transaction, family: FamilyRecord) -> FamilyRecord | None:
        checks = family.checks
        if checks.is_claimed:
            return None
        if checks.claim is not None:  # its worker died
            checks.claim, checks.next_check = None, checks.next_check if checks.importing else time.time()
        if family.source is None:
            checks.next_check = None
        if family.source is None or checks.importing or not checks.is_due:
            return None
        checks.claim, checks.claimed_until = token, time.time() + CLAIM_SECONDS
        is_paused = family.source.get("paused")
        checks.next_check = None if is_paused else time.time() + self._seconds * random.uniform(0.9, 1)
        return family

    def _start_import(self, family: FamilyRecord, upstream: Upstream, published: Published) -> None:
        session, image_id = self._session(family), str(uuid.uuid4())
        build = {"image_id": image_id, "digest": _digest(published), "version": published.version}
        # Noted first, so that no image is left if this worker dies.
        self._while_claimed(family, lambda checks: setattr(checks, "importing", build | {"source_key": upstream.key}))
        session.images.create(
            id=image_id,
            name=family.name,
            disk_format=disk_format_of(upstream, published),
            container_format="bare",
            min_disk=upstream.min_disk,
            min_ram=upstream.min_ram,
            properties={**_provenance(family, published), **upstream.properties},
        )
        session.imports.start(image_id, METHOD, {"uri": f"{published.url}#{published.algorithm}={published.digest}"})

    def _while_claimed(self, claimed: FamilyRecord, change: Callable[[records.Checks], None]) -> None:
        """Renew the claim and make a change. Raise if the claim is lost, or the source is another by now."""

        def renew(transaction: Transaction, now: FamilyRecord) -> bool:
            if now.checks.claim != claimed.checks.claim or now.source != claimed.source:
                return False
            now.checks.claimed_until = time.time() + CLAIM_SECONDS
            change(now.checks)
            return True

        if not self._change(claimed, renew):
            raise _Interrupted

    def _change(self, family: FamilyRecord, change: Callable[[Transaction, FamilyRecord], Result]) -> Result | None:
        """Apply a function to the family's present record, under its lock. Return None if it has been deleted."""

        def work(transaction: Transaction) -> Result | None:
            if (now := records.lock(transaction, family.owner, family.name)) is None:
                return None
            result = change(transaction, now)
            records.save(transaction.connection, now)
            return result

        # With no rights, since what it settles may be anyone's build.
        return self._transactions.run(self._glance.acting_as(Caller(project_id=family.owner, user_id=USER)), work)

    def _session(self, family: FamilyRecord) -> Session:
        return self._glance.as_admin(family.owner, user_id=USER)


def _end(transaction: Transaction, family: FamilyRecord, error: str | None) -> None:
    error = error and error[:MAX_ERROR_LENGTH]
    if error and error != family.checks.last_error:
        history.note(transaction, family, "fail", error)
    family.checks.end(error)
    transaction.announce("family.check", {"name": family.name, "owner": family.owner, "error": error})


def _is_new(family: FamilyRecord, upstream: Upstream, published: Published, connection: Connection) -> bool:
    """Return whether the family has never had this build, nor a later one. Deleted builds count."""
    had = connection.execute(select(builds).where(builds.c.family_id == family.id, builds.c.digest.is_not(None))).all()
    later = [each.version for each in had if each.version and each.source_key == upstream.key]
    is_stale = published.version and any(natural(each) > natural(published.version) for each in later)
    return not is_stale and all(each.digest != _digest(published) for each in had)


def _digest(published: Published) -> str:
    return f"{published.algorithm}:{published.digest}"


def _provenance(family: FamilyRecord, published: Published) -> dict[str, str]:
    """Return the properties of SCS-0102 that differ from build to build."""
    built = datetime.now(UTC)
    if dated := re.search(r"(?<!\d)20\d{6}", published.version or ""):
        with suppress(ValueError):
            built = datetime.strptime(dated[0], "%Y%m%d").replace(tzinfo=UTC)
    validity = f"last-{family.keep}" if family.keep else "forever" if family.keeps_all else "none"
    source = redacted_document(published.url)
    return {"image_source": source, "image_build_date": f"{built:%Y-%m-%d}", "uuid_validity": validity}
