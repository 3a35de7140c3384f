"""The payloads of notifications. Fields are picked by name, so no token, location or task input can slip in."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from glance_core import Image, Member, Task, Visibility
from glance_core.ports import Event

_IMAGE_FIELDS = (
    *("id", "name", "owner", "protected", "disk_format", "container_format"),
    *("min_disk", "min_ram", "size", "virtual_size", "checksum"),
)
_IMPORT_PROGRESS = ("os_glance_importing_to_stores", "os_glance_failed_import")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,30}://\S+")


@dataclass(frozen=True)
class Notification:
    event_type: str
    payload: object
    is_error: bool


def notification(event: Event) -> Notification:
    return Notification(event.name, _payload(event), is_error=event.error is not None)


def _payload(event: Event) -> object:
    match event.subject:
        case Image() as image if event.name == "image.send":
            return _download(image, event)
        case Image() as image if event.error is not None:
            return f"Image {image.id}: {_without_secrets(event.error, event.caller.token)}"
        case Image() as image:
            return _image(image, event) | _status_and_times(image, event)
        case Member() as member:
            return {"image_id": member.image_id, "member_id": member.member_id} | _status_and_times(member, event)
        case Task() as task:
            return _task(task) | _status_and_times(task, event)
        case Mapping() as ready:
            return copy.deepcopy(dict(ready))  # it is sent later, from another thread
    raise TypeError(f"{event.name} has no payload for a {type(event.subject).__name__}")


def _image(image: Image, event: Event) -> dict[str, object]:
    payload = {name: getattr(image, name) for name in _IMAGE_FIELDS} | {
        "visibility": str(image.visibility),
        "is_public": image.visibility is Visibility.PUBLIC,
        "properties": dict(image.properties),
        "tags": sorted(image.tags),
    }
    if event.name in ("image.prepare", "image.upload"):
        for name in _IMPORT_PROGRESS:
            payload[name] = [store for store in (image.properties.get(name) or "").split(",") if store]
    if event.name == "image.prepare" and event.details.get("store"):
        payload["backend"] = event.details["store"]
    return payload


def _download(image: Image, event: Event) -> dict[str, object]:
    return {
        "image_id": image.id,
        "owner_id": image.owner,
        "bytes_sent": event.details.get("bytes_sent", 0),
        "receiver_tenant_id": event.caller.project_id,
        "receiver_user_id": event.caller.user_id,
    }


def _task(task: Task) -> dict[str, object]:
    """Return a task's payload as Glance does: with no result or message, and the present time for no expiry."""
    expiry = _time(task.expires_at or datetime.now(UTC))
    return {
        "id": task.id,
        "type": task.type,
        "owner": task.owner,
        "expires_at": expiry,
        "result": None,
        "message": None,
    }


def _status_and_times(record: Image | Member | Task, event: Event) -> dict[str, object]:
    is_deleted = event.name.endswith(".delete")
    return {
        "status": str(record.status),
        "created_at": _time(record.created_at),
        "updated_at": _time(record.updated_at),
        "deleted": is_deleted,
        "deleted_at": _time(datetime.now(UTC)) if is_deleted else None,
    }


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _without_secrets(text: str, token: str | None) -> str:
    return _URL.sub("<URL>", text.replace(token, "<token>") if token else text)
