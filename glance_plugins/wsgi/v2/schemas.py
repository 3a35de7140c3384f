"""The documents under /v2/schemas."""

from glance_core import MemberStatus, TaskStatus
from glance_plugins.wsgi.v2.image_schema import TEXT_OR_NULL, UUID_PATTERN, Schema, field, links

TASK_TYPES = ["import", "api_image_import", "location_import"]

_MEMBER = {
    "name": "member",
    "properties": {
        "member_id": field("string", "The project that the image is shared with"),
        "image_id": field("string", "The shared image", pattern=UUID_PATTERN),
        "created_at": field("string", "When it was shared"),
        "updated_at": field("string", "When the status last changed"),
        "status": field("string", "The member's answer", enum=list(MemberStatus)),
        "schema": field("string", "Path of this schema", readOnly=True),
    },
}
_TASK_SUMMARY = {
    "id": field("string", "The task's UUID", pattern=UUID_PATTERN),
    "type": field("string", "What kind of work it is", enum=TASK_TYPES),
    "status": field("string", "How far it has come", enum=list(TaskStatus)),
    "owner": field("string", "The project that started it"),
    "image_id": field("string", "The image that it works on"),
    "request_id": field("string", "The request that started it"),
    "user_id": field("string", "The user who started it"),
    "expires_at": field(TEXT_OR_NULL, "When this record will be dropped"),
    "created_at": field("string", "When it was started"),
    "updated_at": field("string", "When it last made progress"),
    "self": field("string", "Path of this record", readOnly=True),
    "schema": field("string", "Path of this schema", readOnly=True),
}
_TASK_DETAILS = {
    "input": field(["null", "object"], "What was asked for"),
    "result": field(["null", "object"], "What came of it"),
    "message": field("string", "Why it failed"),
}


def _collection(name: str, item: Schema, *, paged: bool = False) -> Schema:
    paging = {"first": "first", "next": "next"} if paged else {}
    return {
        "name": name,
        "properties": {
            name: {"type": "array", "items": item},
            **{key: {"type": "string"} for key in (*paging, "schema")},
        },
        "links": links(**paging, describedby="schema"),
    }


def documents(image: Schema) -> dict[str, Schema]:
    return {
        "image": image,
        "images": _collection("images", image, paged=True),
        "member": _MEMBER,
        "members": _collection("members", _MEMBER),
        "task": {"name": "task", "properties": _TASK_SUMMARY | _TASK_DETAILS},
        "tasks": _collection("tasks", {"name": "task", "properties": _TASK_SUMMARY}),
    }
