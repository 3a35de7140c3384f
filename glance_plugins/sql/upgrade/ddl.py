"""Changing tables while servers use them, one upgrade at a time."""

import fcntl
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, text

from glance_core import get_logger
from glance_core.errors import Unavailable
from glance_plugins.sql.connection import failures

LOG = get_logger(__name__)

# Requests queue behind a statement that waits for a table, so it gives way soon. MySQL counts whole seconds.
_SHORT_WAIT = {"postgresql": "SET lock_timeout = '500ms'", "mysql": "SET SESSION lock_wait_timeout = 1"}
_TRY_LOCK = {
    "postgresql": f"SELECT pg_try_advisory_lock({int.from_bytes(b'glance')})",  # of this database alone
    "mysql": "SELECT GET_LOCK(CONCAT('glance-core ', SHA1(DATABASE())), 0)",
}
_NAME = r'(?:"[^"]+"|[\w$]+)'
_CREATE_INDEX = re.compile(
    rf"\s*(CREATE\s+(?:UNIQUE\s+)?INDEX)\s+(?:CONCURRENTLY\s+)?(?:IF\s+NOT\s+EXISTS\s+)?({_NAME})(\s+ON\b.*)",
    re.IGNORECASE | re.DOTALL,
)
_MYSQL_ONLINE = re.compile(r"\s*(?:(ALTER\s+TABLE)|CREATE\s+(?:UNIQUE\s+)?INDEX)\b(?!.*\bLOCK\s*=)", re.I | re.DOTALL)


class SchemaEditor:
    """Changes tables over a connection that holds the upgrade lock.

    The lock ends with the connection or the process.
    """

    def __init__(self, connection: Connection, wait_seconds: float) -> None:
        self._connection, self._wait_seconds = connection, wait_seconds
        self.dialect = connection.dialect.name

    def transaction(self, work: Callable[[Connection], object]) -> None:
        def attempt() -> None:
            if self.dialect == "sqlite":
                self._execute("BEGIN IMMEDIATE")
            work(self._connection)
            self._connection.commit()

        self._retrying(attempt)

    def apply(self, statement: str, record: Callable[[Connection], object]) -> None:
        """Run a statement and `record` that. Where the two cannot commit together, the statement can be repeated."""
        if self.dialect == "postgresql" and (index := _CREATE_INDEX.fullmatch(statement)):
            self._retrying(lambda: self._build_concurrently(*index.groups()))
            self.transaction(record)
            return
        run = self._execute_on_mysql if self.dialect == "mysql" else self._execute
        self.transaction(lambda connection: (run(statement), record(connection)))

    def _execute(self, statement: str) -> None:
        self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def _execute_on_mysql(self, statement: str) -> None:
        if match := _MYSQL_ONLINE.match(statement):
            statement += "\n, LOCK=NONE" if match[1] else "\nLOCK=NONE"  # fail rather than hold up writers
        try:
            self._execute(statement)
        except failures.DRIVER_ERRORS as error:
            if not failures.is_already_done(error):
                raise

    def _build_concurrently(self, create: str, name: str, rest: str) -> None:
        """Build a PostgreSQL index without blocking requests. The build itself waits for older transactions."""
        connection = self._connection
        connection.execution_options(isolation_level="AUTOCOMMIT")
        try:
            self._execute(f"SET lock_timeout = '{max(int(self._wait_seconds * 1000), 1)}ms'")
            is_valid = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")
            if connection.scalar(is_valid, {"name": name}) is False:  # left by a build that was cut short
                self._execute(f"DROP INDEX CONCURRENTLY {name}")
            self._execute(f"{create} CONCURRENTLY IF NOT EXISTS {name}{rest}")
        finally:
            connection.rollback()
            if not connection.invalidated:
                self._execute(_SHORT_WAIT[self.dialect])
                connection.commit()
                connection.execution_options(isolation_level="READ COMMITTED")

    def _retrying(self, attempt: Callable[[], None]) -> None:
        deadline = time.monotonic() + self._wait_seconds
        while True:
            try:
                return attempt()
            except failures.DRIVER_ERRORS as error:
                if not (failures.is_retryable(error) or failures.is_lock_timeout(error)):
                    raise
                self._connection.rollback()
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"another transaction has kept a table in use for {self._wait_seconds:g} s "
                    "([upgrade] lock_wait_seconds); end it, and run this again"
                )
            LOG.warning("A table is in use by a long transaction; giving way, and trying again.")
            time.sleep(random.uniform(1, 3))


@contextmanager
def upgrade_lock(engine: Engine, wait_seconds: float) -> Iterator[SchemaEditor]:
    """Take the upgrade lock, waiting until no other upgrade runs.

    `engine` is disposed of afterwards, because its connection has settings of its own.
    """
    with ExitStack() as stack:
        stack.callback(engine.dispose)
        try:
            connection = stack.enter_context(engine.connect())
            if engine.dialect.name == "sqlite":
                # Lock the folder: closing a descriptor of the file itself would drop SQLite's own locks.
                folder = os.open(Path(engine.url.database or "").resolve().parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            else:
                _wait_for_lock(connection)
            yield SchemaEditor(connection, wait_seconds)
        except failures.DRIVER_ERRORS as error:
            raise Unavailable(f"the database refused a change: {failures.describe(error)}") from error


def _wait_for_lock(connection: Connection) -> None:
    """Take the database server's upgrade lock."""
    # By polling: a statement that waited would hold up PostgreSQL's index builds.
    connection.exec_driver_sql(_SHORT_WAIT[connection.dialect.name])
    has_waited = False
    while True:
        is_ours = connection.exec_driver_sql(_TRY_LOCK[connection.dialect.name]).scalar()
        connection.commit()
        if is_ours:
            return
        if not has_waited:
            LOG.warning("Another upgrade is at work on this database; waiting for it.")
        has_waited = True
        time.sleep(0.2)
