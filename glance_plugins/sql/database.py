"""Transactions: retried as a whole, with the drivers' errors turned into ours."""

import itertools
import logging
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import TypeVar

from oslo_db import exception as oslo
from oslo_db.options import database_opts
from sqlalchemy import Connection, exc

from glance_core import PluginContext
from glance_core.errors import Conflict, Invalid, Unavailable
from glance_plugins.sql.engines import SECTION, make_engine

LOG = logging.getLogger(__name__)
RETRY_SECONDS = 30

Result = TypeVar("Result")

_DRIVER_ERRORS = (oslo.DBError, exc.DBAPIError, exc.TimeoutError, sqlite3.Error)
# MySQL reports a Galera certification failure as a deadlock, 1213.
_MYSQL_RETRYABLE = (1020, 1205, 1213)
_POSTGRESQL_RETRYABLE = ("40001", "40P01")


class DuplicateKey(Conflict):
    """A unique key was violated. Catch it to say which."""


class Database:
    """One service's connection pool.

    `work` gets a connection inside a transaction. It runs again after a deadlock, so it must have no other
    effect. Any error rolls it back.
    """

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self.engine = make_engine(context)
        # SQLite has one writer at a time, and makes the others poll. Our own threads can queue instead.
        is_sqlite = self.engine.dialect.name == "sqlite"
        self._write_turn: AbstractContextManager[object] = threading.Lock() if is_sqlite else nullcontext()

    def now(self) -> datetime:
        """The present time, no finer than this database keeps it."""
        now = datetime.now(UTC)
        return now.replace(microsecond=0) if self.engine.dialect.name == "mysql" else now

    def read(self, work: Callable[[Connection], Result]) -> Result:
        return self._retrying(work, writes=False)

    def write(self, work: Callable[[Connection], Result]) -> Result:
        with self._write_turn:
            return self._retrying(work, writes=True)

    def wait_until_reachable(self) -> None:
        """At start-up: try as often as [database] max_retries says, then raise `ConfigError` with the cause."""
        options = self._context.options(database_opts, SECTION)
        for attempt in itertools.count(1):
            try:
                self.read(lambda connection: None)
                return
            except Unavailable as error:
                cause = f"cannot open the database: {_describe(error.__cause__)}"
                if not _is_unreachable(error.__cause__) or 0 <= options.max_retries <= attempt:
                    raise self._context.bad_option("connection", cause, SECTION) from None
                LOG.warning("Trying again in %d s: %s", options.retry_interval, cause)
                time.sleep(options.retry_interval)

    def close(self) -> None:
        """Close the idle connections. The pool opens new ones if it is used again."""
        self.engine.dispose()

    def _retrying(self, work: Callable[[Connection], Result], *, writes: bool) -> Result:
        deadline, pause = time.monotonic() + RETRY_SECONDS, 0.005
        while True:
            try:
                return self._transaction(work, writes=writes)
            except _DRIVER_ERRORS as error:
                if not _is_retryable(error) or time.monotonic() > deadline:
                    raise _translated(error) from error
            time.sleep(random.uniform(0, pause))
            pause = min(pause * 2, 0.5)

    def _transaction(self, work: Callable[[Connection], Result], *, writes: bool) -> Result:
        with self.engine.connect() as connection:
            if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
                # A writer takes its lock at once: one that began as a reader could not wait for it.
                driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            result = work(connection)
            if writes:
                connection.commit()
            return result


def _driver_error(error: BaseException | None) -> BaseException | None:
    inner = getattr(error, "inner_exception", None) or error
    return getattr(inner, "orig", None) or inner


def _describe(error: BaseException | None) -> str:
    return str(_driver_error(error)).strip().partition("\n")[0]


def _is_unreachable(error: BaseException | None) -> bool:
    return isinstance(error, oslo.DBConnectionError) or "Connection refused" in _describe(error)


def _is_retryable(error: Exception) -> bool:
    if isinstance(error, oslo.DBDeadlock):
        return True
    cause = _driver_error(error)
    return (
        getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        or getattr(cause, "pgcode", getattr(cause, "sqlstate", None)) in _POSTGRESQL_RETRYABLE
        or next(iter(getattr(cause, "args", ())), None) in _MYSQL_RETRYABLE
    )


def _translated(error: Exception) -> Exception:
    sqlite_name = getattr(_driver_error(error), "sqlite_errorname", "")
    if isinstance(error, oslo.DBDuplicateEntry) or sqlite_name.endswith(("_UNIQUE", "_PRIMARYKEY")):
        return DuplicateKey("The database already holds an entry of that name.")
    if isinstance(error, oslo.DBReferenceError) or sqlite_name.endswith("_FOREIGNKEY"):
        return Conflict("Something that the request depends on was changed meanwhile.")
    if isinstance(error, oslo.DBDataError):
        return Invalid(f"The database cannot hold a value of this request: {_describe(error)}")
    failure = Unavailable("The database did not carry out the request.")
    failure.add_note(_describe(error))  # not for users: it may name hosts and accounts
    return failure
