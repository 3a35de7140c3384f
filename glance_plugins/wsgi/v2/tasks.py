"""/v2/tasks and /v2/images/{id}/tasks."""

from dataclasses import asdict
from datetime import datetime
from urllib.parse import quote

from webob import Request, Response

from glance_core import Session, Task
from glance_core.errors import Forbidden, Invalid, quoted
from glance_plugins.wsgi.http.bodies import read_json_object
from glance_plugins.wsgi.http.queries import Query
from glance_plugins.wsgi.http.responses import HttpError, created, json_response
from glance_plugins.wsgi.v2.schemas import TASK_TYPES


def list_tasks(request: Request, session: Session) -> Response:
    query = Query(request)
    if (kind := query.take("type") or None) not in (None, *TASK_TYPES):
        raise Invalid(f"type must be one of {', '.join(TASK_TYPES)}; not {quoted(kind)}.")
    page = session.tasks.page(
        type=kind,
        status=query.take("status") or None,
        owner=query.take("owner"),
        image_id=query.take("image_id"),
        sort=[(query.take("sort_key") or "created_at", query.take("sort_dir") or "desc")],
        marker=query.take("marker") or None,
        limit=query.take_limit(),
    )
    summaries = [_summary(task) for task in page.items]
    return json_response(
        {"tasks": summaries, "schema": "/v2/schemas/tasks", **query.links("/v2/tasks", page.next_marker)}
    )


def create_legacy_task(request: Request, session: Session) -> Response:
    """Start a task of the type `import`, which older clients use in place of /v2/images/{id}/import."""
    document = read_json_object(request)
    if document.keys() != {"type", "input"}:
        raise Invalid('The body needs "type" and "input", and nothing else.')
    task = session.tasks.create(document["type"], document["input"])
    return created(request, _view(task), f"/v2/tasks/{task.id}")


def show(request: Request, session: Session, task_id: str) -> Response:
    return json_response(_view(session.tasks.get(task_id)))


def refuse_deletion(request: Request, session: Session, task_id: str) -> Response:
    if not session.decide("tasks_api_access", [{}])[0]:
        raise Forbidden("Policy rule tasks_api_access does not allow this.")
    raise HttpError(405, "A task cannot be deleted; it goes at its expires_at.", {"Allow": "GET"})


def of_image(request: Request, session: Session, image_id: str) -> Response:
    query = Query(request)
    page = session.tasks.of_image(image_id, marker=query.take("marker") or None, limit=query.take_limit())
    links = query.links(f"/v2/images/{quote(image_id)}/tasks", page.next_marker)
    del links["first"]  # Glance's answer has only the tasks
    return json_response({"tasks": [_row(task) for task in page], **links})


def _summary(task: Task) -> dict[str, object]:
    fields = {name: getattr(task, name) for name in ("id", "type", "status", "owner", "created_at", "updated_at")}
    expiry = {"expires_at": task.expires_at} if task.expires_at else {}
    return {**fields, **expiry, "self": f"/v2/tasks/{task.id}", "schema": "/v2/schemas/task"}


def _view(task: Task) -> dict[str, object]:
    origin = {name: value for name in ("image_id", "request_id", "user_id") if (value := getattr(task, name))}
    return {**_summary(task), **origin, "input": task.input, "result": task.result, "message": task.message}


def _row(task: Task) -> dict[str, object]:
    """Show a task as Glance does under an image: as its database row, with microseconds and no time zone."""
    row = {**asdict(task), "deleted": False, "deleted_at": None}
    del row["bytes_done"], row["bytes_total"]
    times = {name: value for name, value in row.items() if isinstance(value, datetime)}
    return row | {name: value.strftime("%Y-%m-%dT%H:%M:%S.%f") for name, value in times.items()}
