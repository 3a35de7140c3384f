"""The two JSON-patch dialects of PATCH /v2/images/{id}."""

import re
from typing import Any

from webob import Request

from glance_core import Edit
from glance_core.errors import Invalid, quoted
from glance_plugins.wsgi.http.bodies import read_json
from glance_plugins.wsgi.http.responses import HttpError
from glance_plugins.wsgi.v2.image_schema import ImageSchema

DRAFT_4 = "application/openstack-images-v2.0-json-patch"
DRAFT_10 = "application/openstack-images-v2.1-json-patch"
MAX_OPERATIONS = 2000

_OPERATIONS = ("add", "remove", "replace")


def parse_patch(request: Request, schema: ImageSchema) -> list[Edit]:
    media_type = request.content_type.strip().lower()
    if media_type not in (DRAFT_4, DRAFT_10):
        accepted = f"{DRAFT_4}, {DRAFT_10}"
        raise HttpError(415, f"PATCH needs one of these as Content-Type: {accepted}.", {"Accept-Patch": accepted})
    document = read_json(request)
    if not isinstance(document, list) or not all(isinstance(change, dict) for change in document):
        raise Invalid("The body must be a JSON array of operations, each an object.")
    if len(document) > MAX_OPERATIONS:
        raise Invalid(f"A patch may have {MAX_OPERATIONS} operations at most.")
    return [_edit(change, schema, is_draft_4=media_type == DRAFT_4) for change in document]


def _edit(change: dict[str, Any], schema: ImageSchema, *, is_draft_4: bool) -> Edit:
    op, pointer = _legacy_operation(change) if is_draft_4 else _operation(change)
    name, *below = _tokens(pointer)
    if len(below) != (name == "locations" and op != "replace"):
        raise Invalid(f"The path {quoted(pointer)} is not one that {op} can take on an image.")
    if below and not re.fullmatch("-|[0-9]{1,9}", below[0]):
        raise Invalid(f"A location's position must be a number or -, not {quoted(below[0])}.")
    position = int(below[0]) if below and below[0] != "-" else None
    if op == "remove":
        return Edit(op, name, position=position)
    if "value" not in change:
        raise Invalid(f"The operation {op} needs a value.")
    value = change["value"] if name in schema.field_names else schema.property_value(name, change["value"])
    # Since draft 10, add also overwrites.
    return Edit("set" if op == "add" and not is_draft_4 else op, name, value, position)


def _operation(change: dict[str, Any]) -> tuple[Any, object]:
    """Return the operation and the path of a change in the form of draft 10: {"op": "add", "path": "/name"}."""
    if (op := change.get("op")) not in _OPERATIONS:
        raise Invalid(f"Each operation needs an op of add, remove or replace; not {quoted(op)}.")
    return op, change.get("path")


def _legacy_operation(change: dict[str, Any]) -> tuple[Any, object]:
    """Return the operation and the path of a change in the form of draft 4: {"add": "/name"}."""
    named = [name for name in _OPERATIONS if name in change]
    if len(named) != 1:
        raise Invalid("Each operation needs exactly one of the members add, remove and replace.")
    return named[0], change[named[0]]


def _tokens(pointer: object) -> list[str]:
    """Decode a JSON pointer (RFC 6901). As in Glance, a name loses the spaces around it."""
    if not isinstance(pointer, str) or not pointer.startswith("/"):
        raise Invalid(f"A path must be a string that starts with a slash, not {quoted(pointer)}.")
    if re.search("~(?![01])", pointer):
        raise Invalid(f"In the path {quoted(pointer)}, write ~0 for a tilde and ~1 for a slash.")
    tokens = [token.replace("~1", "/").replace("~0", "~").strip() for token in pointer.lstrip("/").split("/")]
    if not all(tokens):
        raise Invalid(f"The path {quoted(pointer)} has an empty name.")
    return tokens
