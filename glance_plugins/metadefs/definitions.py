"""A property's definition in the form that the API stores and shows. Files are stored as they were written."""

from dataclasses import replace
from typing import Any

from glance_plugins.metadefs.kinds import OBJECTS, PROPERTIES, Kind
from glance_plugins.metadefs.model import Document, NamespaceEntry

_BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


def normalised(kind: Kind, entry: NamespaceEntry) -> NamespaceEntry:
    if kind is PROPERTIES:
        return replace(entry, fields=_definition(entry.fields))
    if kind is OBJECTS and "properties" in entry.fields:
        properties = {name: _definition(each) for name, each in entry.fields["properties"].items()}
        return replace(entry, fields={**entry.fields, "properties": properties})
    return entry


def _definition(definition: Document) -> Document:
    return {key: _value(key, value) for key, value in definition.items()}


def _value(key: str, value: Any) -> Any:
    if key == "default" and isinstance(value, int | float):
        return str(value)  # clients expect text, down to Python's spelling of True
    if key in _BOUNDS and isinstance(value, float) and value.is_integer():
        return int(value)
    return value
