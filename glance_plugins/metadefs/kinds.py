"""The four kinds of entry in a namespace: their names, policy rules and form in a JSON document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glance_plugins.metadefs.model import Document, NamespaceEntry


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of entry.

    `name` is the word in events and schema paths; `key` holds the entries in a namespace's document.
    """

    name: str
    key: str
    fields: tuple[str, ...] = ()
    list_rule: str
    get_rule: str
    add_rule: str
    remove_rule: str

    @property
    def noun(self) -> str:
        return self.name.replace("_", " ")

    def entry(self, document: Document) -> NamespaceEntry:
        if self is PROPERTIES:
            return NamespaceEntry(document["name"], document)
        return NamespaceEntry(document["name"], {key: document[key] for key in self.fields if key in document})

    def document(self, entry: NamespaceEntry) -> Document:
        return {**entry.fields, "name": entry.name} if self is PROPERTIES else {"name": entry.name, **entry.fields}


ASSOCIATIONS = Kind(
    name="resource_type",
    key="resource_type_associations",
    fields=("prefix", "properties_target"),
    list_rule="list_metadef_resource_types",
    get_rule="get_metadef_resource_type",
    add_rule="add_metadef_resource_type_association",
    remove_rule="remove_metadef_resource_type_association",
)
OBJECTS = Kind(
    name="object",
    key="objects",
    fields=("description", "required", "properties"),
    list_rule="get_metadef_objects",
    get_rule="get_metadef_object",
    add_rule="add_metadef_object",
    remove_rule="delete_metadef_object",
)
TAGS = Kind(
    name="tag",
    key="tags",
    list_rule="get_metadef_tags",
    get_rule="get_metadef_tag",
    add_rule="add_metadef_tag",
    remove_rule="delete_metadef_tag",
)
# A property's fields are its whole definition, which may or may not repeat its name.
PROPERTIES = Kind(
    name="property",
    key="properties",
    list_rule="get_metadef_properties",
    get_rule="get_metadef_property",
    add_rule="add_metadef_property",
    remove_rule="remove_metadef_property",
)
KINDS = (ASSOCIATIONS, OBJECTS, TAGS, PROPERTIES)

Contents = Mapping[Kind, Sequence[NamespaceEntry]]


def contents_of(namespace: Document) -> Contents:
    """Return the entries in a namespace's document, for each kind that it mentions."""

    def entries(kind: Kind) -> list[NamespaceEntry]:
        if kind is PROPERTIES:
            return [NamespaceEntry(name, definition) for name, definition in namespace[kind.key].items()]
        return [kind.entry(document) for document in namespace[kind.key]]

    return {kind: entries(kind) for kind in KINDS if kind.key in namespace}


def collection(kind: Kind, entries: Sequence[NamespaceEntry]) -> object:
    """Return entries as they stand under `kind.key` in a namespace's document."""
    if kind is PROPERTIES:
        return {entry.name: entry.fields for entry in entries}
    return [kind.document(entry) for entry in entries]
