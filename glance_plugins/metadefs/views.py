"""The JSON documents of the API."""

from collections.abc import Sequence
from typing import Any

from glance_plugins.metadefs.kinds import OBJECTS, PROPERTIES, TAGS, Contents, Kind, collection
from glance_plugins.metadefs.model import Namespace, NamespaceEntry, timestamp, without_nulls

NAMESPACES = "/v2/metadefs/namespaces"
SCHEMAS = "/v2/schemas/metadefs"

View = dict[str, Any]


def namespace_view(namespace: Namespace, contents: Contents) -> View:
    name = namespace.namespace
    return {
        **without_nulls(namespace.settings),
        **{kind.key: entries_view(kind, name, entries) for kind, entries in contents.items() if entries},
        **_times(namespace),
        "self": f"{NAMESPACES}/{name}",
        "schema": f"{SCHEMAS}/namespace",
    }


def new_namespace_view(namespace: Namespace, contents: Contents) -> View:
    """Return the view of a namespace just created. Its entries are as they were given, with no times or links."""
    return namespace_view(namespace, {}) | {kind.key: collection(kind, entries) for kind, entries in contents.items()}


def entries_view(kind: Kind, namespace_name: str, entries: Sequence[NamespaceEntry]) -> object:
    if kind in (PROPERTIES, TAGS):
        return collection(kind, entries)
    return [entry_view(kind, namespace_name, entry) for entry in entries]


def entry_view(kind: Kind, namespace_name: str, entry: NamespaceEntry) -> View:
    view = dict(kind.document(entry))
    if kind is not PROPERTIES:
        view |= _times(entry)
    if kind is OBJECTS:
        view |= {"self": f"{NAMESPACES}/{namespace_name}/objects/{entry.name}", "schema": f"{SCHEMAS}/object"}
    return view


def resource_type_view(resource_type: NamespaceEntry) -> View:
    return {"name": resource_type.name, **_times(resource_type)}


def _times(subject: Namespace | NamespaceEntry) -> View:
    return without_nulls({"created_at": timestamp(subject.created_at), "updated_at": timestamp(subject.updated_at)})
