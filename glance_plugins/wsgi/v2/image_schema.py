"""The image's JSON schema, which clients build their models from, with the operator's schema-image.json."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from glance_core import PluginContext, Status, Visibility
from glance_core.errors import ConfigError, Invalid, quoted

Schema = dict[str, Any]

UUID_PATTERN = "^([0-9a-fA-F]){8}-([0-9a-fA-F]){4}-([0-9a-fA-F]){4}-([0-9a-fA-F]){4}-([0-9a-fA-F]){12}$"
TEXT_OR_NULL, NUMBER_OR_NULL = ["null", "string"], ["null", "integer"]


def field(kind: object, description: str, **keywords: object) -> Schema:
    return {"type": kind, "description": description, **keywords}


def links(**targets: str) -> list[dict[str, str]]:
    return [{"rel": relation, "href": f"{{{key}}}"} for relation, key in targets.items()]


def _computed(kind: object, description: str, **keywords: object) -> Schema:
    return field(kind, description, readOnly=True, **keywords)


_LOCATION = {
    "type": "object",
    "required": ["url", "metadata"],
    "properties": {
        "url": {"type": "string", "maxLength": 255},
        "metadata": {"type": "object"},
        "validation_data": field(
            "object",
            "Digests of the data at this location. They are recorded if the image has none.",
            writeOnly=True,
            additionalProperties=False,
            required=["os_hash_algo", "os_hash_value"],
            properties={
                "checksum": {"type": "string", "minLength": 32, "maxLength": 32},
                "os_hash_algo": {"type": "string", "maxLength": 64},
                "os_hash_value": {"type": "string", "maxLength": 128},
            },
        ),
    },
}


def _fields(disk_formats: Sequence[str], container_formats: Sequence[str]) -> Schema:
    return {
        "id": field("string", "The image's UUID", pattern=UUID_PATTERN),
        "name": field(TEXT_OR_NULL, "A name, which need not be unique", maxLength=255),
        "status": _computed("string", "Where the image is in its life", enum=list(Status)),
        "visibility": field("string", "Who can see the image", enum=list(Visibility)),
        "protected": field("boolean", "A protected image cannot be deleted"),
        "os_hidden": field("boolean", "A hidden image is listed only on request"),
        "checksum": _computed(TEXT_OR_NULL, "MD5 of the data, in hex", maxLength=32),
        "os_hash_algo": _computed(TEXT_OR_NULL, "The hash that os_hash_value was made with", maxLength=64),
        "os_hash_value": _computed(TEXT_OR_NULL, "Secure hash of the data, in hex", maxLength=128),
        "owner": field(TEXT_OR_NULL, "The project that owns the image", maxLength=255),
        "size": _computed(NUMBER_OR_NULL, "Bytes of data"),
        "virtual_size": _computed(NUMBER_OR_NULL, "Bytes of disk that a guest sees"),
        "container_format": field(TEXT_OR_NULL, "What the disk is wrapped in", enum=[None, *container_formats]),
        "disk_format": field(TEXT_OR_NULL, "How the disk is encoded", enum=[None, *disk_formats]),
        "created_at": _computed("string", "When the record was made"),
        "updated_at": _computed("string", "When the record last changed"),
        "tags": field("array", "Labels to find the image by", items={"type": "string", "maxLength": 255}),
        "direct_url": _computed("string", "The preferred location, where the operator shows it"),
        "min_ram": field("integer", "MiB of memory that a guest needs"),
        "min_disk": field("integer", "GiB of disk that a guest needs"),
        "self": _computed("string", "Path of this record"),
        "file": _computed("string", "Path of the data"),
        "stores": _computed("string", "Ids of the stores that hold the data, separated by commas"),
        "schema": _computed("string", "Path of this schema"),
        "locations": field("array", "Every copy of the data, where the operator shows them", items=_LOCATION),
    }


class ImageSchema:
    """The schema's document, and the checks on the properties that the operator has defined."""

    def __init__(self, context: PluginContext) -> None:
        fields = _fields(context.settings.disk_formats, context.settings.container_formats)
        self.field_names = frozenset(fields)
        self.custom: Schema = {}
        self._required: list[str] = []
        self._validators: dict[str, Any] = {}
        if path := context.find_file("schema-image.json"):
            self._read_custom(path, context.read_text(path))
        self.non_text = {name for name, schema in self.custom.items() if "string" not in schema.get("type", "string")}
        self.document: Schema = {
            "name": "image",
            "properties": fields | {name: schema | {"is_base": False} for name, schema in self.custom.items()},
            "additionalProperties": {"type": "string"},
            "links": links(self="self", enclosure="file", describedby="schema"),
            **({"required": self._required} if self._required else {}),
        }

    def property_value(self, name: str, value: object) -> str | None:
        """Check a property's value, and return it as the text that is stored."""
        if name not in self._validators:
            if not isinstance(value, str):
                raise Invalid(f"Property {quoted(name)} must be a string, not {quoted(value)}.")
        elif error := next(self._validators[name].iter_errors(value), None):
            rule = f"{error.validator}: {json.dumps(error.validator_value)}"
            raise Invalid(f"Property {name} cannot be {quoted(value)}; its schema says {rule}.")
        return value if value is None or isinstance(value, str) else json.dumps(value)

    def shown_value(self, name: str, text: str | None) -> object:
        """Undo `property_value` for a property in `non_text`. Text that does not fit its schema stays text."""
        try:
            value = json.loads(text or "null")
        except (ValueError, RecursionError):
            return text
        return value if self._validators[name].is_valid(value) else text

    def check_required(self, document: Mapping[str, object]) -> None:
        if missing := [name for name in self._required if name not in document]:
            raise Invalid(f"This site requires every image to have {', '.join(missing)}.")

    def _read_custom(self, path: str, text: str) -> None:
        from jsonschema import Draft202012Validator, SchemaError  # slow to import, and the file is optional

        try:
            document = json.loads(text)
            if not isinstance(document, dict) or "properties" not in document:
                document = {"properties": document}
            document = {"properties": document["properties"], "required": document.get("required") or []}
            Draft202012Validator.check_schema(document)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: not JSON: {error}") from None
        except SchemaError as error:
            raise ConfigError(f"{path}: at {error.json_path}: {error.message}") from None
        self.custom, self._required = document["properties"], document["required"]
        for name, schema in self.custom.items():
            if name in self.field_names or not isinstance(schema, dict):
                raise ConfigError(f"{path}: {name} must be a property of your own, with an object as its schema")
            if re.search(r'"\$(ref|dynamicRef)":', json.dumps(schema)):
                raise ConfigError(f"{path}: {name}: $ref is not supported; write the schema out")
            self._validators[name] = Draft202012Validator(schema)
