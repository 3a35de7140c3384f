"""The documents under /v2/schemas/metadefs."""

from typing import Any

Schema = dict[str, Any]

NAME_LENGTH = 80
TEXT: Schema = {"type": "string"}


def array_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _text(description: str, limit: int = NAME_LENGTH) -> Schema:
    return {"type": "string", "description": description, "maxLength": limit}


def _shared(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _records(**fields: Schema) -> Schema:
    return array_of({"type": "object", "properties": fields})


_FLAG = {"type": "boolean"}
_VALUE_TYPE = {**TEXT, "enum": ["array", "boolean", "integer", "number", "object", "string", None]}
_LINKS = {name: {**TEXT, "readOnly": True} for name in ("self", "schema")}
_TIMES = {
    name: {**TEXT, "readOnly": True, "format": "date-time", "description": description}
    for name, description in (("created_at", "When it was added"), ("updated_at", "When it last changed"))
}

DEFINITION_FIELDS: dict[str, Schema] = {
    "name": {**TEXT, "maxLength": NAME_LENGTH},
    "type": _VALUE_TYPE,
    **dict.fromkeys(("title", "description"), TEXT),
    **dict.fromkeys(("readonly", "additionalItems"), _FLAG),
    **{bound: {"type": "number"} for bound in ("minimum", "maximum")},
    **dict.fromkeys(("minLength", "minItems"), _shared("positiveIntegerDefault0")),
    **dict.fromkeys(("maxLength", "maxItems"), _shared("positiveInteger")),
    "default": {},
    "enum": {"type": "array"},
    "items": {"type": "object", "properties": {"type": _VALUE_TYPE, "enum": {"type": "array"}}},
    "operators": array_of(TEXT),
    "pattern": {**TEXT, "format": "regex"},
    "required": _shared("stringArray"),
    "uniqueItems": {**_FLAG, "default": False},
}
COUNTS: dict[str, Schema] = {
    "positiveInteger": {"type": "integer", "minimum": 0},
    "positiveIntegerDefault0": {"allOf": [_shared("positiveInteger"), {"default": 0}]},
}
_NAMES = {**array_of(TEXT), "uniqueItems": True}
_DEFINITION = {"type": "object", "required": ["title", "type"], "properties": DEFINITION_FIELDS}
_NESTING = {**COUNTS, "stringArray": _NAMES, "property": {"type": "object", "additionalProperties": _DEFINITION}}
_OBJECT_PARTS = {"description": TEXT, "required": _shared("stringArray"), "properties": _shared("property")}


def _resource(name: str, fields: dict[str, Schema], required: list[str], **more: Schema) -> Schema:
    return {"name": name, "properties": fields, "additionalProperties": False, "required": required, **more}


NAMESPACE = _resource(
    "namespace",
    {
        "namespace": _text("The name that identifies it, such as Example::Disks"),
        "display_name": _text("What a dashboard calls it"),
        "description": _text("What its definitions are for", 500),
        "visibility": {**TEXT, "description": "Whether other projects see it", "enum": ["public", "private"]},
        "protected": {**_FLAG, "description": "Guards it and its entries against deletion"},
        "owner": _text("The project that it belongs to", 255),
        "resource_type_associations": _records(name=TEXT, prefix=TEXT, properties_target=TEXT),
        "properties": _shared("property"),
        "objects": _records(name=TEXT, **_OBJECT_PARTS),
        "tags": _records(name=TEXT),
        **_TIMES,
        **_LINKS,
    },
    ["namespace"],
    definitions=_NESTING,
)
ASSOCIATION = _resource(
    "resource_type_association",
    {
        "name": _text("The kind of resource, as Heat names it: OS::Glance::Image, for one"),
        "prefix": _text("What goes before each property's name on such a resource, separator included"),
        "properties_target": _text("Which set of metadata is meant, where such a resource has several"),
        **_TIMES,
    },
    ["name"],
)
OBJECT = _resource(
    "object",
    {"name": _text("Names this group of properties"), **_OBJECT_PARTS, **_TIMES, **_LINKS},
    ["name"],
    definitions=_NESTING,
)
TAG = _resource("tag", {"name": _text("The tag itself"), **_TIMES}, ["name"])
_PROPERTY = _resource(
    "property",
    DEFINITION_FIELDS,
    ["type", "title", "name"],
    definitions={**COUNTS, "stringArray": {**_NAMES, "minItems": 1}},
)


def _listing(name: str, resource: Schema) -> Schema:
    item = {key: value for key, value in resource.items() if key != "definitions"}
    if resource is _PROPERTY:
        items = {"type": "object", "additionalProperties": {**item, "required": ["type", "title"]}}
    else:
        items = array_of(item)
    links = {"first": "first", "next": "next", "describedby": "schema"}
    return {
        "name": name,
        "properties": {name: items, **dict.fromkeys(links.values(), TEXT)},
        "links": [{"rel": relation, "href": f"{{{key}}}"} for relation, key in links.items()],
        **{key: value for key, value in resource.items() if key == "definitions"},
    }


DOCUMENTS = {
    "namespace": NAMESPACE,
    "namespaces": _listing("namespaces", NAMESPACE),
    "resource_type": ASSOCIATION,
    "resource_types": _listing("resource_type_associations", ASSOCIATION),
    "property": _PROPERTY,
    "properties": _listing("properties", _PROPERTY),
    "object": OBJECT,
    "objects": _listing("objects", OBJECT),
    "tag": TAG,
    "tags": _listing("tags", TAG),
}
