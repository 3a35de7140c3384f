"""The job repository. Each job of the cluster keeps one row among the leases, of a kind that recovery ignores.

The row has a holder while the job runs, and its details describe the last run.
"""

import json
import socket
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, insert, select, update

from glance_core.ports.repository import JobInfo
from glance_plugins.sql.catalog.leases import leases
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import database_time
from glance_plugins.sql.connection.failures import DuplicateKey

WORK = "job"
_NOBODY = ""
_MAX_ERROR_LENGTH = 2000


class SqlJobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def seconds_until_due(self, name: str, every: float) -> float:
        def work(connection: Connection) -> float:
            row = connection.execute(select(leases).where(_of(name))).first()
            return 0 if row is None else _due_at(row, every) - _now(connection)

        return self._database.read(work)

    def begin(self, name: str, holder: str, seconds: float, *, every: float) -> bool:
        def work(connection: Connection) -> bool:
            row = connection.execute(select(leases).where(_of(name)).with_for_update()).first()
            now = _now(connection)
            if row is not None and now < _due_at(row, every):
                return False
            details = json.dumps({"name": name, "host": socket.gethostname(), "started_at": now})
            run = {"holder": holder, "expires_at": now + seconds, "details": details}
            if row is None:
                connection.execute(insert(leases).values(id=_id(name), work=WORK, **run))
            else:
                connection.execute(update(leases).where(_of(name)).values(run))
            return True

        try:
            return self._database.write(work)
        except DuplicateKey:  # another process began the very first run
            return False

    def renew(self, name: str, holder: str, seconds: float) -> bool:
        def work(connection: Connection) -> bool:
            held = update(leases).where(_of(name), leases.c.holder == holder)
            return bool(connection.execute(held.values(expires_at=_now(connection) + seconds)).rowcount)

        return self._database.write(work, is_urgent=True)

    def end(self, name: str, holder: str, error: str | None) -> None:
        def work(connection: Connection) -> None:
            held = select(leases.c.details).where(_of(name), leases.c.holder == holder).with_for_update()
            if (details := connection.scalar(held)) is not None:
                outcome = {"ended_at": _now(connection), "error": error and error[:_MAX_ERROR_LENGTH]}
                details = json.dumps(json.loads(details) | outcome)
                connection.execute(update(leases).where(_of(name)).values(holder=_NOBODY, details=details))

        self._database.write(work)

    def with_last_run(self, job: JobInfo) -> JobInfo:
        def work(connection: Connection) -> JobInfo:
            if (row := connection.execute(select(leases).where(_of(job.name))).first()) is None:
                return job
            run = json.loads(row.details)
            return replace(
                job,
                is_running=row.holder != _NOBODY and row.expires_at > _now(connection),
                host=run["host"],
                started_at=datetime.fromtimestamp(run["started_at"], UTC),
                ended_at=datetime.fromtimestamp(run["ended_at"], UTC) if "ended_at" in run else None,
                error=run.get("error"),
            )

        return self._database.read(work)


def _id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"glance-core:job:{name}"))


def _of(name: str) -> ColumnElement[bool]:
    return leases.c.id == _id(name)


def _due_at(row: Row[Any], every: float) -> float:
    due: float = row.expires_at if row.holder != _NOBODY else json.loads(row.details)["started_at"] + every
    return due


def _now(connection: Connection) -> float:
    return float(connection.execute(select(database_time(connection))).scalar_one())
