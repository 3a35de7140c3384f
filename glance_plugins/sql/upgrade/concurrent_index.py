"""Building a PostgreSQL index without blocking requests. The build itself waits for older transactions."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Engine, text

from glance_plugins.sql.connection import failures

_POLL_SECONDS = 0.25
_IS_VALID = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")
_WAITING = "FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND strpos(query, :mark) = 1"


def build_index(connection: Connection, create: str, name: str, rest: str, wait_seconds: float) -> None:
    """Run the statement `create name rest`. Raise `TimeoutError` if it waits for others for `wait_seconds` on end."""
    is_cut_short = connection.scalar(_IS_VALID, {"name": name}) is False
    connection.rollback()
    statements = [f"DROP INDEX CONCURRENTLY IF EXISTS {name}"] if is_cut_short else []
    statements.append(f"{create} CONCURRENTLY IF NOT EXISTS {name}{rest}")
    # On the driver: when SQLAlchemy restores an isolation level, psycopg2 goes on to SET it for the session.
    driver: Any = connection.connection.driver_connection
    driver.autocommit = True
    try:
        with _limited_wait(connection.engine, wait_seconds) as mark:
            for statement in statements:
                connection.exec_driver_sql(f"{mark} {statement}", execution_options={"no_parameters": True})
    finally:
        if not connection.invalidated:
            driver.autocommit = False
        connection.rollback()


@contextmanager
def _limited_wait(engine: Engine, seconds: float) -> Iterator[str]:
    """Yield a comment, and cancel a statement that starts with it once it has waited too long for a lock.

    Outside a transaction `lock_timeout` can be set for the session only, which a pooler hands on to other clients.
    """
    mark, ended, cancelled = f"/* {uuid.uuid4().hex} */", threading.Event(), threading.Event()

    def watch() -> None:
        last_at_work = time.monotonic()
        while not ended.wait(_POLL_SECONDS):
            with suppress(*failures.DRIVER_ERRORS), engine.connect() as connection:
                if not connection.scalar(text(f"SELECT count(*) {_WAITING}"), {"mark": mark}):
                    last_at_work = time.monotonic()
                elif time.monotonic() - last_at_work > seconds:
                    cancelled.set()
                    connection.execute(text(f"SELECT pg_cancel_backend(pid) {_WAITING}"), {"mark": mark})

    watcher = threading.Thread(target=watch, name="index-build", daemon=True)
    watcher.start()
    try:
        yield mark
    except failures.DRIVER_ERRORS as error:
        if cancelled.is_set():
            raise TimeoutError from error
        raise
    finally:
        ended.set()
        watcher.join(seconds + 1)
