"""What the drivers' errors mean."""

import sqlite3

from oslo_db import exception as oslo
from sqlalchemy import exc

from glance_core.errors import Conflict, GlanceError, Invalid, Unavailable

DRIVER_ERRORS = (oslo.DBError, exc.DBAPIError, exc.TimeoutError, sqlite3.Error)

# MySQL reports a Galera certification failure as a deadlock, 1213. 1412 is a table that is newer than the snapshot.
_MYSQL_RETRYABLE = (1020, 1205, 1213, 1412)
_POSTGRESQL_RETRYABLE = ("40001", "40P01")
# A table, column, index or constraint to be made is there, or one to be dropped is not.
_MYSQL_ALREADY_DONE = (1050, 1051, 1060, 1061, 1091, 1826, 3821, 3822, 3940)
# A failure to connect has no SQLSTATE in psycopg.
_POSTGRESQL_UNREACHABLE = (
    "Is the server running",
    "could not translate host name",
    "the database system is",
    "timeout",
)


class DuplicateKey(Conflict):
    """A unique key was violated. Catch it to say which."""


def describe(error: BaseException | None) -> str:
    """Return the driver's error as one line for the operator.

    It may name hosts and accounts, so it is not for users.
    """
    return str(_driver_error(error)).strip().partition("\n")[0]


def is_unreachable(error: BaseException | None) -> bool:
    """Return whether the server is absent or still starting, rather than refusing us."""
    text = str(_driver_error(error))
    is_silent = isinstance(error, oslo.DBConnectionError | TimeoutError)
    return is_silent or any(words in text for words in _POSTGRESQL_UNREACHABLE)


def is_retryable(error: Exception) -> bool:
    code = _code(error)
    return (
        isinstance(error, oslo.DBDeadlock)
        or code in (*_MYSQL_RETRYABLE, *_POSTGRESQL_RETRYABLE)
        or str(code).startswith("SQLITE_BUSY")
    )


def is_disk_full(error: BaseException) -> bool:
    """Return whether SQLite may have run out of room. Only some of its writes say so by name."""
    return _code(error) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


def is_lock_timeout(error: Exception) -> bool:
    return _code(error) in (1205, "55P03")


def is_already_done(error: Exception) -> bool:
    return _code(error) in _MYSQL_ALREADY_DONE


def overdue(seconds: float) -> Unavailable:
    failure = Unavailable("The database did not answer in time.")
    failure.add_note(f"[database] deadline_seconds is {seconds:g}.")
    return failure


def translated(error: Exception) -> GlanceError:
    code = _code(error)
    failure: GlanceError
    if isinstance(error, oslo.DBDuplicateEntry) or str(code).endswith(("_UNIQUE", "_PRIMARYKEY")):
        return DuplicateKey("The database already holds an entry of that name.")
    if isinstance(error, oslo.DBReferenceError) or str(code).endswith("_FOREIGNKEY"):
        return Conflict("Something that the request depends on was changed meanwhile.")
    if isinstance(error, oslo.DBDataError) or isinstance(_wrapped(error), exc.DataError):
        failure = Invalid("A value of this request is too long for the database, or of a kind that it cannot hold.")
    elif code == "SQLITE_FULL":
        failure = Unavailable("The database's disk is full. Images can still be deleted, to make room.")
    else:
        failure = Unavailable("The database did not carry out the request.")
    failure.add_note(describe(error))
    return failure


def _wrapped(error: BaseException | None) -> BaseException | None:
    return getattr(error, "inner_exception", None) or error


def _driver_error(error: BaseException | None) -> BaseException | None:
    return getattr(_wrapped(error), "orig", None) or _wrapped(error)


def _code(error: BaseException) -> object:
    """Return SQLite's name for the error, MySQL's number or PostgreSQL's SQLSTATE."""
    cause = _driver_error(error)
    first_argument = next(iter(getattr(cause, "args", ())), None)
    if isinstance(first_argument, int):
        return first_argument
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "pgcode", getattr(cause, "sqlstate", None))
