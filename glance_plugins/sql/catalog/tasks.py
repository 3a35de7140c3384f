"""The task repository."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, func, insert, literal, or_, select, update

from glance_core import Task, TaskStatus
from glance_core.errors import NotFound
from glance_core.ports.repository import Order, is_storable
from glance_plugins.sql.baseline import UtcTime, task_info, tasks
from glance_plugins.sql.catalog.images.read import json_object
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import equals, following, is_exactly, live, ordered

_FIELDS = ("id", "type", "owner", "created_at", "expires_at", "image_id", "user_id", "request_id")
_TASKS = select(tasks, task_info).select_from(tasks.outerjoin(task_info)).where(live(tasks))
_BYTES = "glance_core_bytes"  # a key of the stored result, since Glance's table has no column for progress
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_MESSAGE_LENGTH = 65535 // 3  # MySQL's TEXT holds this many characters at their widest
_SORT_KEYS: dict[str, ColumnElement[Any]] = {
    **dict(tasks.c.items()),
    "updated_at": func.coalesce(tasks.c.updated_at, tasks.c.created_at),
    "expires_at": func.coalesce(tasks.c.expires_at, literal(_NEVER, UtcTime)),
}


class SqlTasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, task: Task) -> None:
        def work(connection: Connection) -> None:
            connection.execute(insert(tasks), _task_row(task) | {"deleted": False})
            connection.execute(insert(task_info), _info_row(task))

        self._database.write(work)

    def get(self, task_id: str, *, now: datetime) -> Task | None:
        return next(iter(self._read(_unexpired(now).where(equals(tasks.c.id, task_id)))), None)

    def find(
        self, equal: Mapping[str, str], *, order: Order, after: Task | None, limit: int | None, now: datetime
    ) -> Sequence[Task]:
        statement = _unexpired(now).where(*(equals(tasks.c[name], str(value)) for name, value in equal.items()))
        if is_storable(owner := equal.get("owner", "")) and owner:
            statement = statement.where(is_exactly(tasks.c.owner, literal(owner)))
        keys = [(_SORT_KEYS[name], direction) for name, direction in order]
        if after is not None:
            marker = _task_row(after) | {"expires_at": after.expires_at or _NEVER}
            statement = statement.where(following(keys, [marker[name] for name, _ in order]))
        return self._read(statement.order_by(*ordered(keys)).limit(limit))

    def update(self, task_id: str, change: Callable[[Task], Task]) -> Task:
        def work(connection: Connection) -> Task:
            this_task = update(tasks).where(tasks.c.id == task_id, live(tasks))
            if not connection.execute(this_task, {"updated_at": self._database.now()}).rowcount:
                raise NotFound(f"No task found with ID {task_id}.")
            task = change(_task(connection.execute(_TASKS.where(tasks.c.id == task_id)).one()))
            connection.execute(this_task, _task_row(task))
            connection.execute(update(task_info).where(task_info.c.task_id == task_id), _info_row(task))
            return task

        return self._database.write(work, locks=[("tasks", task_id)])

    def _read(self, statement: Select[Any]) -> list[Task]:
        return [_task(row) for row in self._database.read(lambda connection: connection.execute(statement).all())]


def _unexpired(now: datetime) -> Select[Any]:
    return _TASKS.where(or_(tasks.c.expires_at.is_(None), tasks.c.expires_at > now))


def _task_row(task: Task) -> dict[str, object]:
    return {name: getattr(task, name) for name in _FIELDS} | {
        "status": str(task.status),
        "updated_at": task.updated_at,
    }


def _info_row(task: Task) -> dict[str, object]:
    result = task.result
    if task.bytes_done or task.bytes_total is not None:
        result = {**(result or {}), _BYTES: {"done": task.bytes_done, "total": task.bytes_total}}
    documents = {"input": task.input, "result": result}
    encoded = {name: None if value is None else json.dumps(dict(value)) for name, value in documents.items()}
    # A message may quote anything, and a task must be able to fail whatever it says.
    message = "".join(each if is_storable(each) else "\ufffd" for each in task.message[:_MESSAGE_LENGTH])
    return {"task_id": task.id, "message": message, **encoded}


def _task(row: Row[Any]) -> Task:
    result = json_object(row.result)
    counts = result.pop(_BYTES, {}) if result else {}
    return Task(
        **{name: getattr(row, name) for name in _FIELDS},
        status=TaskStatus(row.status),
        updated_at=row.updated_at or row.created_at,
        input=json_object(row.input),
        result=None if counts and not result else result,
        message=row.message or "",
        bytes_done=counts.get("done", 0),
        bytes_total=counts.get("total"),
    )
