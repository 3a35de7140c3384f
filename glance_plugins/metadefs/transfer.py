"""The operator's use cases: documents into the database and out of it. No policy applies, and nothing is announced."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path

from glance_core.errors import Conflict, Invalid, quoted
from glance_plugins.metadefs import namespace_rows
from glance_plugins.metadefs.entry_rows import ROWS, EntryRows
from glance_plugins.metadefs.kinds import KINDS, OBJECTS, Kind, collection, contents_of
from glance_plugins.metadefs.model import Document, Namespace, NamespaceEntry, without_nulls
from glance_plugins.metadefs.storage import LOOKALIKES, MetadefStorage, Transaction

DEFAULT_OWNER = "admin"


class IfPresent(Enum):
    """What to do with a file whose namespace exists. The value reports it."""

    SKIP = "exists already, skipped"
    KEEP_OLD = "merged, keeping what was there"
    PREFER_NEW = "merged, preferring the file"
    OVERWRITE = "overwritten"


def load(storage: MetadefStorage, documents: Mapping[Path, Document], if_present: IfPresent) -> dict[Path, str]:
    """Load every file or none, and return what became of each."""
    current: Path | None = None

    def write(transaction: Transaction) -> dict[Path, str]:
        nonlocal current
        outcomes, loaded = {}, set()
        for current, document in documents.items():
            name = document["namespace"]
            present = namespace_rows.get(transaction, name, lock=True)
            if present and present.namespace != name and present.namespace in loaded:
                raise _lookalikes("namespace", name, present.namespace)
            _load_one(transaction, {"owner": DEFAULT_OWNER, **document}, present, if_present)
            outcomes[current] = if_present.value if present else "loaded"
            loaded.add(name)
        return outcomes

    try:
        return storage.write(write, from_files=True)
    except (Invalid, Conflict) as error:
        raise Invalid(f"{current}: {error}") from None


def export(storage: MetadefStorage) -> list[Document]:
    def read(transaction: Transaction) -> list[Document]:
        return [_document(transaction, namespace) for namespace in namespace_rows.every(transaction)]

    return storage.read(read)


def unload(storage: MetadefStorage) -> int:
    return storage.write(namespace_rows.remove_everything)


def _load_one(transaction: Transaction, document: Document, present: Namespace | None, if_present: IfPresent) -> None:
    if present and if_present is IfPresent.OVERWRITE:
        namespace_rows.remove(transaction, present)
        present = None
    if present is None:
        namespace = namespace_rows.add(transaction, document)
        for kind, entries in contents_of(document).items():
            ROWS[kind].add(transaction, namespace, entries)
    elif if_present is not IfPresent.SKIP:
        prefer_new = if_present is IfPresent.PREFER_NEW
        if prefer_new:
            namespace_rows.update(transaction, present, document)
        for kind, entries in contents_of(document).items():
            _merge(transaction, present, ROWS[kind], entries, prefer_new=prefer_new)


def _merge(
    transaction: Transaction,
    namespace: Namespace,
    rows: EntryRows,
    entries: Sequence[NamespaceEntry],
    *,
    prefer_new: bool,
) -> None:
    matched: dict[str, NamespaceEntry] = {}
    new = []
    for entry, old in [(entry, rows.get(transaction, namespace, entry.name)) for entry in entries]:
        if old is None:
            new.append(entry)
        elif (first := matched.setdefault(old.name, entry)) is not entry:
            raise _lookalikes(rows.kind.noun, entry.name, first.name)
        elif prefer_new:
            rows.update(transaction, namespace, old, entry)
    rows.add(transaction, namespace, new)


def _lookalikes(noun: str, name: str, other: str) -> Conflict:
    if name == other:
        return Conflict(f"The {noun} {quoted(name)} stands twice.")
    return Conflict(f"The {noun} {quoted(name)} clashes with {quoted(other)}: {LOOKALIKES}.")


def _document(transaction: Transaction, namespace: Namespace) -> Document:
    document = without_nulls(namespace.stored_settings)
    if namespace.owner == DEFAULT_OWNER:
        del document["owner"]
    for kind in KINDS:
        document[kind.key] = collection(kind, [_exported(kind, each) for each in ROWS[kind].of(transaction, namespace)])
    return document


def _exported(kind: Kind, entry: NamespaceEntry) -> NamespaceEntry:
    if kind is OBJECTS and not entry.fields["required"]:
        return replace(entry, fields={key: value for key, value in entry.fields.items() if key != "required"})
    return entry
