"""Checking the contents of a request or a file.

This is narrower than the published schemas, which allow definitions that Glance stores and then fails to show.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from glance_core.errors import Forbidden, Invalid, quoted
from glance_plugins.metadefs import schemas
from glance_plugins.metadefs.model import Document
from glance_plugins.metadefs.schemas import TEXT, Schema, array_of

MAX_DEPTH = 32

Path = tuple[str | int, ...]

# PostgreSQL cannot hold NUL, nothing can encode a lone surrogate, and the MySQL tables are utf8mb3.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\U00010000-\U0010ffff]")


def _closed(fields: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": fields, "additionalProperties": False, "required": list(required)}


def _named(published: Schema, **narrower: Schema) -> Schema:
    return _closed({**published["properties"], "name": _NAME, **narrower}, "name")


# `refusal` is our own keyword: what to say in place of the validator's message.
_NAME = {**TEXT, "minLength": 1, "maxLength": schemas.NAME_LENGTH}
_CHOICES = array_of({**TEXT, "refusal": "must be a string; put it in quotes"})
_DEFINITION_FIELDS = {
    **{key: field for key, field in schemas.DEFINITION_FIELDS.items() if key != "required"},
    "confidential": {"type": "boolean"},
    "default": {"pattern": r"^[\x00-\x7f]*$", "refusal": "must be ASCII"},
    "enum": _CHOICES,
    "items": _closed({"type": schemas.DEFINITION_FIELDS["type"], "enum": _CHOICES}, "type"),
}
_DEFINITIONS = {
    "type": "object",
    "propertyNames": {"minLength": 1, "refusal": "has a property with an empty name"},
    "additionalProperties": _closed(_DEFINITION_FIELDS, "title", "type"),
}
# The list is stored joined by commas.
_REQUIRED = array_of({**TEXT, "pattern": "^[^,]+$", "refusal": "must be a property's name, with no comma in it"})
_ASSOCIATION = _named(schemas.ASSOCIATION)
_OBJECT = _named(schemas.OBJECT, properties=_DEFINITIONS, required={**_REQUIRED, "uniqueItems": True})
_TAG = _named(schemas.TAG)
_SETTINGS = {**schemas.NAMESPACE["properties"], "namespace": _NAME}
_NAMESPACE = {
    **_SETTINGS,
    "resource_type_associations": array_of(_ASSOCIATION),
    "objects": array_of(_OBJECT),
    "tags": array_of(_TAG),
    "properties": _DEFINITIONS,
}
_FORMS = {
    "namespace": _closed(_NAMESPACE, "namespace"),
    "namespace settings": _closed(_SETTINGS, "namespace"),
    "file": _closed({**_NAMESPACE, "description": TEXT}, "namespace"),
    "resource_type": _ASSOCIATION,
    "object": _OBJECT,
    "property": _closed({**_DEFINITION_FIELDS, "name": _NAME}, "name", "title", "type"),
    "tag": _TAG,
    "tags": _closed({"tags": array_of(_closed({"name": _NAME}, "name"))}, "tags"),
}


def check_request(form: str, body: Any) -> Document:
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object.")
    for key, field in _FORMS[form]["properties"].items():
        if key in body and field.get("readOnly"):
            raise Forbidden(f"Only the service sets {key}.")
    _check_form(form, body)
    for path, value in _scalars(body):
        if isinstance(value, str) and _UNSTORABLE.search(value):
            check_characters(_place(path), value)
        # The parser of request bodies rounds an integer that does not fit in 64 bits.
        if isinstance(value, float) and abs(value) >= 2**63:
            raise Invalid(f"{_place(path)} is too large a number; it must fit in 64 bits.")
    return body


def check_file(document: Any) -> None:
    for path, value in _scalars(document):
        if isinstance(value, float) and not math.isfinite(value):
            raise Invalid(f"{_place(path)} is not a finite number.")
    _check_form("file", document)


def check_characters(what: str, text: str) -> None:
    if found := _UNSTORABLE.search(text):
        raise Invalid(
            f"{what} contains U+{ord(found[0]):04X}; the catalog cannot store NUL, lone surrogates "
            "or 4 byte unicode characters."
        )


def _check_form(form: str, document: Any) -> None:
    if error := next(_validator(form).iter_errors(document), None):
        raise Invalid(f"{_place(error.absolute_path)} {_cause(error)}.")


@cache
def _validator(form: str) -> Any:
    from jsonschema import Draft7Validator  # slow to import

    return Draft7Validator({**_FORMS[form], "definitions": schemas.NAMESPACE["definitions"]})


def _cause(error: Any) -> str:
    value, rule = error.instance, error.validator_value
    match error.validator:
        case _ if "refusal" in error.schema:
            return str(error.schema["refusal"])
        case "type":
            return f"must be of type {rule}, not {quoted(value)}"
        case "enum":
            return f"must be one of {', '.join(filter(None, rule))}, not {quoted(value)}"
        case "required":
            return f"lacks {quoted(next(key for key in rule if key not in value))}"
        case "additionalProperties":
            return f"cannot have the key {quoted(next(key for key in value if key not in error.schema['properties']))}"
        case "maxLength":
            return f"has {len(value)} characters; the limit is {rule}"
        case "minLength":
            return "is empty"
        case "uniqueItems":
            return "has the same item twice"
    return f"breaks the rule {error.validator}: {rule}"


def _scalars(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield every key and plain value, with the path that leads to it."""
    if len(path) > MAX_DEPTH:
        raise Invalid(f"{_place(path[:4])} is nested more than {MAX_DEPTH} deep.")
    if isinstance(node, dict):
        for key, child in node.items():
            yield (*path, key), key
            yield from _scalars(child, (*path, key))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _scalars(child, (*path, index))
    else:
        yield path, node


def _place(path: Iterable[str | int]) -> str:
    steps = "/".join(map(str, path))
    return quoted(steps) if steps else "The document"
