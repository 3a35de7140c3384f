"""Announcing changes to listeners, in the form of Glance's notifications."""

from datetime import UTC, datetime

from glance_core import Session
from glance_plugins.metadefs.definitions import normalised
from glance_plugins.metadefs.kinds import OBJECTS, PROPERTIES, Kind
from glance_plugins.metadefs.model import Document, Namespace, NamespaceEntry, timestamp

_DEFINITION_KEYS = (
    *("type", "title", "description", "default", "enum", "pattern", "confidential"),
    *("minimum", "maximum", "minLength", "maxLength"),
    *("items", "minItems", "maxItems", "uniqueItems", "additionalItems"),
)


def announce_namespace(session: Session, action: str, namespace: Namespace, old: Namespace | None = None) -> None:
    payload = {**namespace.settings, "namespace_old": (old or namespace).namespace, **_times(namespace)}
    session.announce(f"metadef_namespace.{action}", payload | _deletion(action))


def announce_entry(
    session: Session,
    action: str,
    kind: Kind,
    namespace: Namespace,
    entry: NamespaceEntry,
    old: NamespaceEntry | None = None,
) -> None:
    names = {"namespace": namespace.namespace, "name": entry.name, "name_old": (old or entry).name}
    session.announce(f"metadef_{kind.name}.{action}", {**names, **_details(kind, entry), **_deletion(action)})


def _details(kind: Kind, entry: NamespaceEntry) -> Document:
    if kind is PROPERTIES:
        return _definition(entry.fields)
    details = {**{key: entry.fields.get(key) for key in kind.fields}, **_times(entry)}
    if kind is OBJECTS:
        definitions = normalised(kind, entry).fields.get("properties", {})
        details["properties"] = [{"name": name, **_definition(each)} for name, each in definitions.items()]
    return details


def _definition(definition: Document) -> Document:
    return {key: definition.get(key) for key in _DEFINITION_KEYS}


def _times(subject: Namespace | NamespaceEntry) -> Document:
    return {
        "created_at": timestamp(subject.created_at),
        "updated_at": timestamp(subject.updated_at or subject.created_at),
    }


def _deletion(action: str) -> dict[str, object]:
    deleted = action == "delete"
    return {"deleted": deleted, "deleted_at": timestamp(datetime.now(UTC)) if deleted else None}
