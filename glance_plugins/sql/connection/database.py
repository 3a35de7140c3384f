"""Transactions, each retried as a whole, with the drivers' errors turned into ours."""

import itertools
import math
import random
import threading
import time
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from oslo_config import cfg
from oslo_db.options import database_opts
from sqlalchemy import Connection

from glance_core import PerProcess, PluginContext, get_logger
from glance_core.errors import Unavailable
from glance_core.ports.repository import served_project
from glance_plugins.sql.connection import failures, sessions
from glance_plugins.sql.connection.engines import BAD_PARAMETERS, SECTION, make_engine, pool_capacity
from glance_plugins.sql.connection.reserve import Reserve
from glance_plugins.sql.connection.turns import URGENT, Turn, Turns
from glance_plugins.sql.connection.watchdog import Watchdog

LOG = get_logger(__name__)
RETRY_SECONDS = 30
QUEUE_SECONDS = 60  # unless pool_timeout is set
OPTS = [
    cfg.FloatOpt(
        "deadline_seconds",
        default=15,
        min=0,
        max=86400,
        help="Seconds that the database has for one transaction, after which the request gets 503. 0 means no limit, "
        "as for the operator's commands.",
    )
]
_WHOLE_FILE = frozenset(["the SQLite file"])

Result = TypeVar("Result")


class Database:
    """One service's connection pool.

    `work` gets a connection inside a transaction. It runs again after a deadlock, so it must have no other
    effect. Any error rolls it back. All the statements of a `read` see the same state. A transaction that
    passes [database] deadline_seconds raises `Unavailable`; if it was committing by then, it may still take effect.
    """

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._seconds = seconds = context.options(OPTS, SECTION).deadline_seconds
        self.engine = make_engine(context, deadline_seconds=seconds)
        self._is_sqlite = is_sqlite = self.engine.dialect.name == "sqlite"
        options, self._thread = context.options(database_opts, SECTION), threading.local()
        longest_wait = (options.pool_timeout or QUEUE_SECONDS) if seconds else math.inf
        self._turns = PerProcess(
            partial(Turns, pool_capacity(options), patience=seconds or math.inf, longest_wait=longest_wait)
        )
        self._watchdog = Watchdog(self.engine, self._thread, seconds) if seconds and not is_sqlite else None
        self._reserve = Reserve(Path(str(self.engine.url.database)).absolute()) if is_sqlite else None

    def now(self) -> datetime:
        """Return the present time, no finer than this database keeps it."""
        now = datetime.now(UTC)
        return now.replace(microsecond=0) if self.engine.dialect.name == "mysql" else now

    def read(self, work: Callable[[Connection], Result]) -> Result:
        turn = Turn(served_project.get(), frozenset())
        return self._in_turn(turn, work, writes=False, may_use_reserve=True)  # a reader needs the WAL's index

    def write(
        self,
        work: Callable[[Connection], Result],
        *,
        frees_space: bool = False,
        locks: Collection[Hashable] = (),
        is_urgent: bool = False,
    ) -> Result:
        """Run `work` and commit. If it `frees_space`, it may use the room that SQLite's disk keeps in reserve.

        `locks` names the rows that many requests may want at once, as in `[("notes", image_id)]`. Writes that share a
        name wait for each other without a connection. One that `is_urgent`, as a sign of life is, goes first.
        """
        # SQLite has one writer at a time, and makes the others poll. Our own threads can queue instead.
        turn = Turn(URGENT if is_urgent else served_project.get(), _WHOLE_FILE if self._is_sqlite else frozenset(locks))
        return self._in_turn(turn, work, writes=True, may_use_reserve=frees_space)

    def wait_until_reachable(self) -> None:
        """Wait at start-up for the database to answer.

        Try as often as [database] max_retries says, then raise `ConfigError` with the cause.
        """
        options = self._context.options(database_opts, SECTION)
        for attempt in itertools.count(1):
            try:
                self.read(lambda connection: None)
                return
            except Unavailable as error:
                cause = f"cannot open the database: {failures.describe(error.__cause__)}"
                if not failures.is_unreachable(error.__cause__) or 0 <= options.max_retries <= attempt:
                    raise self._context.bad_option("connection", cause, SECTION) from None
                LOG.warning("Trying again in %d s: %s", options.retry_interval, cause)
                time.sleep(options.retry_interval)
            except (TypeError, ValueError, AttributeError):
                raise self._context.bad_option("connection", BAD_PARAMETERS, SECTION) from None

    def close(self) -> None:
        """Close the idle connections. The pool opens new ones if it is used again."""
        self.engine.dispose()
        if self._watchdog:
            self._watchdog.close()

    def _in_turn(
        self, turn: Turn, work: Callable[[Connection], Result], *, writes: bool, may_use_reserve: bool
    ) -> Result:
        if outer := getattr(self._thread, "turn", None):  # it would wait for itself
            return self._retrying(work, outer.deadline, writes=writes, may_use_reserve=may_use_reserve)
        turns, was_answered = self._turns.get(), False
        try:
            if not turns.wait_for(turn):
                raise failures.overdue(self._seconds) from TimeoutError("its turn did not come")
            self._thread.turn, was_answered = turn, True
            result = self._retrying(work, turn.deadline, writes=writes, may_use_reserve=may_use_reserve)
            if writes and self._reserve:
                self._reserve.refill()
            return result
        except Unavailable:
            was_answered = False
            raise
        finally:
            self._thread.turn = None
            turns.end(turn, was_answered=was_answered)

    def _retrying(
        self, work: Callable[[Connection], Result], deadline: float, *, writes: bool, may_use_reserve: bool
    ) -> Result:
        retry_until, pause, was_full = time.monotonic() + RETRY_SECONDS, 0.005, False
        while True:
            try:
                return self._transaction(work, writes=writes)
            except failures.DRIVER_ERRORS as error:
                if time.monotonic() >= deadline:
                    raise failures.overdue(self._seconds) from TimeoutError(f"no answer: {failures.describe(error)}")
                reserve = self._reserve if may_use_reserve and failures.is_disk_full(error) else None
                if reserve and (not was_full or reserve.release()):
                    was_full = True
                    self._reuse_log()
                    continue
                if not failures.is_retryable(error) or time.monotonic() > retry_until:
                    raise failures.translated(error) from error
            time.sleep(random.uniform(0, pause))
            pause = min(pause * 2, 0.5)

    def _reuse_log(self) -> None:
        """Have SQLite's next write start at the top of its log, which then need not grow."""
        with suppress(*failures.DRIVER_ERRORS), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def _transaction(self, work: Callable[[Connection], Result], *, writes: bool) -> Result:
        with self.engine.connect() as connection:
            sessions.begin(connection, writes=writes, deadline_seconds=self._seconds)
            result = work(connection)
            if writes:
                connection.commit()
            return result
