"""The turn: the right of one command at a time to change the schema.

On a server it is a row, because the locks of a session do not cross Galera's nodes, are refused by Percona's cluster,
and outlive their client behind a pooler.
"""

import fcntl
import math
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    MetaData,
    Row,
    String,
    Table,
    delete,
    insert,
    inspect,
    select,
    update,
)
from sqlalchemy.schema import CreateTable

from glance_core import get_logger
from glance_core.errors import GlanceError, Unavailable, one_line
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import database_time
from glance_plugins.sql.connection.failures import DuplicateKey

LOG = get_logger(__name__)

# No revision makes it, since revisions run in a turn. It has one row or none.
turns = Table(
    "glance_core_upgrade_turn",
    MetaData(),
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("holder", String(32), nullable=False),
    Column("host", String(255), nullable=False),
    Column("pid", Integer, nullable=False),
    Column("pid_space", String(100)),  # where `pid` means that process
    Column("renewals", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),  # in seconds since 1970
    mysql_engine="InnoDB",
    mysql_charset="utf8",
)
_POLL_SECONDS = 0.2
# Galera holds up every commit while it changes a table, renewals too. A holder gets this long to catch up.
_GRACE_SECONDS = 1

# Called within a transaction, which it lets commit only while the turn is this command's.
Confirm = Callable[[Connection], None]


def take_turn(database: Database, *, seconds: float, wait_seconds: float) -> AbstractContextManager[Confirm]:
    """Hold the turn, after waiting up to `wait_seconds` for it. It ends `seconds` after the last sign of life."""
    if database.engine.dialect.name == "sqlite":
        return _locked_folder(Path(database.engine.url.database or "").resolve().parent, wait_seconds)
    return _RowTurn(database, seconds).held(wait_seconds)


def _wait(try_to_take: Callable[[], str | None], wait_seconds: float) -> None:
    """Call `try_to_take` until it no longer returns the name of another holder."""
    deadline, announced = time.monotonic() + wait_seconds, False
    while holder := try_to_take():
        if time.monotonic() >= deadline:
            raise Unavailable(
                f"another upgrade is still at work on this database after {wait_seconds:g} s "
                f"([upgrade] lock_wait_seconds): {holder}; run this again when it has ended"
            )
        if not announced:
            LOG.warning("Another upgrade is at work on this database: %s. Waiting for it.", holder)
        announced = True
        time.sleep(_POLL_SECONDS)


class _RowTurn:
    def __init__(self, database: Database, seconds: float) -> None:
        self._write, self._read = partial(database.write, is_urgent=True), database.read
        self._seconds, self._holder = seconds, uuid.uuid4().hex
        self._host = socket.gethostname().encode("ascii", "replace").decode()[:255]

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[Confirm]:
        self._create_table()
        _wait(self._try_to_take, wait_seconds)
        ended = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=[ended], name="upgrade-turn", daemon=True)
        try:
            renewer.start()
            yield self._confirm
        finally:
            ended.set()
            try:
                self._write(lambda connection: connection.execute(delete(turns).filter_by(holder=self._holder)))
            except GlanceError as error:
                LOG.warning("The turn of this upgrade stays for up to %g s: %s", self._seconds, one_line(error))
            renewer.join(self._seconds)

    def _create_table(self) -> None:
        def is_there(connection: Connection) -> bool:
            return inspect(connection).has_table(turns.name)

        try:
            if not self._read(is_there):
                self._write(lambda connection: connection.execute(CreateTable(turns, if_not_exists=True)))
        except GlanceError as error:
            if not self._read(is_there):  # PostgreSQL fails the second of two that create it at once
                raise Unavailable(f"the database refused a change: {one_line(error)}") from error

    def _try_to_take(self) -> str | None:
        def look(connection: Connection) -> Row[*tuple[Any, ...]] | None:
            left = turns.c.expires_at - database_time(connection)
            return connection.execute(select(turns, left.label("seconds_left"))).first()

        def take(connection: Connection) -> None:
            if row:  # if it has been renewed since, it stays, and the insert fails
                connection.execute(delete(turns).filter_by(holder=row.holder, renewals=row.renewals))
            ours = {"holder": self._holder, "host": self._host, "pid": os.getpid(), "pid_space": _pid_space()}
            expires_at = database_time(connection) + self._seconds
            connection.execute(insert(turns).values(id=1, renewals=0, expires_at=expires_at, **ours))

        while True:
            if (row := self._read(look)) and not self._has_exited(row):
                if row.seconds_left > 0:
                    return f"process {row.pid} on {row.host} (if it is dead, for {math.ceil(row.seconds_left)} s more)"
                time.sleep(_GRACE_SECONDS)
            with suppress(DuplicateKey):
                return self._write(take)
            time.sleep(_POLL_SECONDS)

    def _has_exited(self, row: Row[*tuple[Any, ...]]) -> bool:
        """Return whether the holder was a process beside this one, and is gone."""
        if not row.pid_space or (row.host, row.pid_space) != (self._host, _pid_space()):
            return False
        try:
            os.getpgid(row.pid)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def _renew(self, connection: Connection) -> bool:
        renewed = {"renewals": turns.c.renewals + 1, "expires_at": database_time(connection) + self._seconds}
        return bool(connection.execute(update(turns).filter_by(holder=self._holder).values(renewed)).rowcount)

    def _confirm(self, connection: Connection) -> None:
        if not self._renew(connection):
            raise Unavailable(
                f"this command gave no sign of life for {self._seconds:g} s ([upgrade] turn_seconds), so another "
                "upgrade has taken its turn; run this again"
            )

    def _keep_renewing(self, ended: threading.Event) -> None:
        began = time.monotonic()
        while not ended.wait(max(began + self._seconds / 4 - time.monotonic(), 0)):
            began = time.monotonic()  # so a renewal that was held up is followed by another at once
            try:
                if not self._write(self._renew):
                    return
            except GlanceError as error:
                LOG.warning("The turn of this upgrade could not be renewed: %s", one_line(error))


def _pid_space() -> str | None:
    """Return what tells this boot of this kernel, and this container in it, from all others."""
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return None


@contextmanager
def _locked_folder(path: Path, wait_seconds: float) -> Iterator[Confirm]:
    """Hold SQLite's turn, which the kernel ends with the process. A row could not be renewed during a change."""

    def try_to_take() -> str | None:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            locks = ""
            with suppress(OSError):
                locks = Path("/proc/locks").read_text()
            holder = re.search(rf"(?m)^\d+: FLOCK +\w+ +\w+ +([1-9]\d*) \w+:\w+:{os.fstat(folder).st_ino} ", locks)
            return f"{f'process {holder[1]}' if holder else 'a process'} has locked {path}"
        return None

    # The folder, because closing a descriptor of the file itself would drop SQLite's own locks.
    folder = os.open(path, os.O_RDONLY)
    try:
        _wait(try_to_take, wait_seconds)
        yield lambda connection: None
    finally:
        os.close(folder)
