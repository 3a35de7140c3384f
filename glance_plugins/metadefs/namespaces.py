"""Use cases on whole namespaces."""

from dataclasses import replace
from functools import partial

from glance_core.errors import Invalid
from glance_plugins.metadefs import entries, namespace_rows
from glance_plugins.metadefs.access import DELETE_NAMESPACE, GET_NAMESPACE, NamespaceAccess, require_unprotected
from glance_plugins.metadefs.definitions import normalised
from glance_plugins.metadefs.entry_rows import ROWS
from glance_plugins.metadefs.events import announce_entry, announce_namespace
from glance_plugins.metadefs.kinds import ASSOCIATIONS, KINDS, OBJECTS, PROPERTIES, Contents, contents_of
from glance_plugins.metadefs.model import Document, Namespace, NamespaceEntry, Paging, with_defaults
from glance_plugins.metadefs.namespace_rows import Filters
from glance_plugins.metadefs.storage import Transaction

NamespaceWithContents = tuple[Namespace, Contents]


def search(access: NamespaceAccess, filters: Filters, paging: Paging) -> list[NamespaceWithContents]:
    """Return a page of namespaces with their associations. It is short only if it is the last."""
    access.require(["get_metadef_namespaces", ASSOCIATIONS.list_rule])
    viewer = access.viewer

    def fetch(paging: Paging, transaction: Transaction) -> tuple[list[Namespace], dict[int, list[NamespaceEntry]]]:
        batch = namespace_rows.search(transaction, viewer, filters, paging)
        return batch, ROWS[ASSOCIATIONS].of_each(transaction, batch)

    found: list[NamespaceWithContents] = []
    while True:
        batch, associations = access.storage.read(partial(fetch, paging))
        found += [(each, {ASSOCIATIONS: associations[each.id]}) for each in access.allowed(GET_NAMESPACE, batch)]
        if not paging.limit or len(batch) < paging.limit or len(found) >= paging.limit:
            return found[: paging.limit]
        paging = replace(paging, marker=batch[-1].namespace)


def get(access: NamespaceAccess, name: str, resource_type: str | None = None) -> NamespaceWithContents:
    """Return a namespace with its entries.

    With `resource_type`, properties have the names that they take on such a resource.
    """

    def fetch(transaction: Transaction, namespace: Namespace) -> Contents:
        return {kind: entries.shown(kind, transaction, namespace) for kind in KINDS}

    namespace, contents = access.read(name, [GET_NAMESPACE, *(kind.list_rule for kind in KINDS)], fetch)
    prefixes = {association.name: association.fields.get("prefix") for association in contents[ASSOCIATIONS]}
    prefix = resource_type and prefixes.get(resource_type)
    return namespace, _prefixed(contents, prefix) if prefix else contents


def create(access: NamespaceAccess, document: Document) -> NamespaceWithContents:
    access.require_writer()
    contents = {kind: [normalised(kind, entry) for entry in given] for kind, given in contents_of(document).items()}
    access.require(["add_metadef_namespace", *(kind.add_rule for kind in contents if contents[kind])])
    settings = _settings(access, document)

    def write(transaction: Transaction) -> NamespaceWithContents:
        namespace = namespace_rows.add(transaction, settings)
        return namespace, {kind: ROWS[kind].add(transaction, namespace, contents[kind]) for kind in contents}

    namespace, added = access.storage.write(write, of=settings["namespace"])
    announce_namespace(access.session, "create", namespace)
    for kind in added:
        for entry in added[kind]:
            announce_entry(access.session, "create", kind, namespace, entry)
    return namespace, added


def update(access: NamespaceAccess, name: str, document: Document) -> Namespace:
    """Replace every setting. Entries in the document are ignored: clients send back what they were shown."""

    def write(transaction: Transaction, namespace: Namespace) -> Namespace:
        return namespace_rows.update(transaction, namespace, _settings(access, document))

    old, new = access.change(name, ["modify_metadef_namespace"], write)
    announce_namespace(access.session, "update", new, old)
    return new


def delete(access: NamespaceAccess, name: str) -> None:
    def write(transaction: Transaction, namespace: Namespace) -> None:
        require_unprotected(namespace)
        namespace_rows.remove(transaction, namespace)

    namespace, _ = access.change(name, [DELETE_NAMESPACE], write)
    announce_namespace(access.session, "delete", namespace)


def _settings(access: NamespaceAccess, document: Document) -> Document:
    owner = document.get("owner") or access.session.caller.project_id
    if not owner:
        raise Invalid('The caller has no project, so the namespace needs an "owner".')
    return with_defaults({**document, "owner": owner})


def _prefixed(contents: Contents, prefix: str) -> Contents:
    def prefixed_object(entry: NamespaceEntry) -> NamespaceEntry:
        required = [prefix + name for name in entry.fields["required"]]
        properties = {prefix + name: definition for name, definition in entry.fields["properties"].items()}
        return replace(entry, fields={**entry.fields, "required": required, "properties": properties})

    return {
        **contents,
        PROPERTIES: [replace(entry, name=prefix + entry.name) for entry in contents[PROPERTIES]],
        OBJECTS: [prefixed_object(entry) for entry in contents[OBJECTS]],
    }
