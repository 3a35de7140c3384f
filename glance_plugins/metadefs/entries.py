"""Use cases on the entries of one namespace, of whichever kind."""

from collections.abc import Sequence
from functools import partial

from glance_core.errors import NotFound, quoted
from glance_plugins.metadefs import entry_rows
from glance_plugins.metadefs.access import DELETE_NAMESPACE, NamespaceAccess, require_unprotected
from glance_plugins.metadefs.definitions import normalised
from glance_plugins.metadefs.entry_rows import ROWS
from glance_plugins.metadefs.events import announce_entry, announce_namespace
from glance_plugins.metadefs.kinds import ASSOCIATIONS, OBJECTS, PROPERTIES, TAGS, Kind
from glance_plugins.metadefs.model import Namespace, NamespaceEntry, Paging
from glance_plugins.metadefs.storage import Transaction


def resource_types(access: NamespaceAccess) -> list[NamespaceEntry]:
    access.require([ASSOCIATIONS.list_rule])
    return access.storage.read(entry_rows.resource_types)


def list_all(access: NamespaceAccess, kind: Kind, namespace_name: str) -> list[NamespaceEntry]:
    namespace, entries = access.read(namespace_name, [kind.list_rule], partial(shown, kind))
    # For these two kinds, a caller who may list but not get is shown an empty list.
    if kind in (OBJECTS, ASSOCIATIONS) and not access.allowed(kind.get_rule, [namespace]):
        return []
    return entries


def list_tags(access: NamespaceAccess, namespace_name: str, paging: Paging) -> list[NamespaceEntry]:
    _, tags = access.read(namespace_name, [TAGS.list_rule], partial(ROWS[TAGS].page, paging=paging))
    return tags


def get(access: NamespaceAccess, kind: Kind, namespace_name: str, name: str) -> NamespaceEntry:
    _, entry = access.read(namespace_name, [kind.get_rule], partial(_existing, kind, name))
    return normalised(kind, entry)


def get_prefixed_property(
    access: NamespaceAccess, namespace_name: str, name: str, resource_type: str
) -> NamespaceEntry:
    """Find a property by the name that it takes on resources of that type."""

    def fetch(transaction: Transaction, namespace: Namespace) -> NamespaceEntry:
        prefix = _existing(ASSOCIATIONS, resource_type, transaction, namespace).fields.get("prefix")
        if not (prefix and name.startswith(prefix)):
            raise NotFound(f"{quoted(name)} lacks the prefix that this namespace has for {quoted(resource_type)}.")
        return _existing(PROPERTIES, name.removeprefix(prefix), transaction, namespace)

    _, entry = access.read(namespace_name, [PROPERTIES.get_rule, ASSOCIATIONS.get_rule], fetch)
    return normalised(PROPERTIES, entry)


def create(access: NamespaceAccess, kind: Kind, namespace_name: str, entry: NamespaceEntry) -> NamespaceEntry:
    write = partial(ROWS[kind].add, entries=[normalised(kind, entry)])
    namespace, (added,) = access.change(namespace_name, [kind.add_rule], write)
    announce_entry(access.session, "create", kind, namespace, added)
    return added


def create_tags(
    access: NamespaceAccess, namespace_name: str, tags: Sequence[NamespaceEntry], *, append: bool
) -> list[NamespaceEntry]:
    """Add tags, which replace the namespace's own unless `append` is set. An empty list changes nothing."""

    def write(transaction: Transaction, namespace: Namespace) -> list[NamespaceEntry]:
        if tags and not append:
            ROWS[TAGS].clear(transaction, namespace)
        return ROWS[TAGS].add(transaction, namespace, tags)

    namespace, added = access.change(namespace_name, ["add_metadef_tags"], write)
    for tag in added:
        announce_entry(access.session, "create", TAGS, namespace, tag)
    return added


def update(
    access: NamespaceAccess, kind: Kind, namespace_name: str, name: str, entry: NamespaceEntry
) -> NamespaceEntry:
    def write(transaction: Transaction, namespace: Namespace) -> tuple[NamespaceEntry, NamespaceEntry]:
        old = _existing(kind, name, transaction, namespace)
        return old, ROWS[kind].update(transaction, namespace, old, normalised(kind, entry))

    namespace, (old, new) = access.change(namespace_name, [f"modify_metadef_{kind.name}"], write)
    announce_entry(access.session, "update", kind, namespace, new, old)
    return new


def delete(access: NamespaceAccess, kind: Kind, namespace_name: str, name: str) -> None:
    def write(transaction: Transaction, namespace: Namespace) -> NamespaceEntry:
        entry = _existing(kind, name, transaction, namespace)
        require_unprotected(namespace)
        ROWS[kind].remove(transaction, namespace, entry)
        return entry

    namespace, entry = access.change(namespace_name, [kind.remove_rule], write)
    announce_entry(access.session, "delete", kind, namespace, entry)


def delete_all(access: NamespaceAccess, kind: Kind, namespace_name: str) -> None:
    def write(transaction: Transaction, namespace: Namespace) -> None:
        require_unprotected(namespace)
        ROWS[kind].clear(transaction, namespace)

    rules = [DELETE_NAMESPACE, "delete_metadef_tags"] if kind is TAGS else [DELETE_NAMESPACE]
    namespace, _ = access.change(namespace_name, rules, write)
    announce_namespace(access.session, f"delete_{kind.key}", namespace)


def shown(kind: Kind, transaction: Transaction, namespace: Namespace) -> list[NamespaceEntry]:
    """Return a namespace's entries in the API's form and order: tags newest first, objects and properties by name."""
    entries = [normalised(kind, entry) for entry in ROWS[kind].of(transaction, namespace)]
    if kind is TAGS:
        return entries[::-1]
    return entries if kind is ASSOCIATIONS else sorted(entries, key=lambda entry: entry.name)


def _existing(kind: Kind, name: str, transaction: Transaction, namespace: Namespace) -> NamespaceEntry:
    entry = ROWS[kind].get(transaction, namespace, name)
    if entry is None:
        raise NotFound(f"The namespace {quoted(namespace.namespace)} has no {kind.noun} {quoted(name)}.")
    return entry
