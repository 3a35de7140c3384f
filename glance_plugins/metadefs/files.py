"""Definition files: one namespace each, as JSON."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from glance_core import PluginContext
from glance_core.errors import GlanceError, Invalid, quoted
from glance_plugins.metadefs.kinds import KINDS
from glance_plugins.metadefs.model import Document, without_nulls
from glance_plugins.metadefs.validation import check_file


def read_all(context: PluginContext, path: Path) -> dict[Path, Document]:
    """Read one file, or the *.json files of a folder in order of name."""
    try:
        paths = sorted(filter(_is_definition_file, path.iterdir())) if path.is_dir() else [path]
    except OSError as error:
        raise Invalid(f"{path}: cannot be read: {error.strerror}") from None
    if not paths:
        raise Invalid(f"{path}: holds no *.json file")
    return {each: _read(context, each) for each in paths}


def write_all(context: PluginContext, folder: Path, documents: Iterable[Document]) -> list[Path]:
    """Write a file for each namespace. The only files replaced are those that hold the same namespace."""
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for document in documents:
            written.append(_place_for(context, folder, document))
            _write(written[-1], document)
    except FileExistsError:
        raise Invalid(f"{folder}: is not a folder") from None
    except OSError as error:
        raise Invalid(f"{folder}: cannot be written: {error.strerror}") from None
    return written


def _is_definition_file(path: Path) -> bool:
    # Editors and archivers leave hidden companions, such as .#disks.json and ._disks.json.
    return path.suffix.lower() == ".json" and not path.name.startswith(".") and not path.is_dir()


def _read(context: PluginContext, path: Path) -> Document:
    text = context.read_text(path)
    try:
        document = _without_null_fields(json.loads(text, object_pairs_hook=_unique_keys))
        check_file(document)
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
    except json.JSONDecodeError as error:
        raise Invalid(f"{path}: is not JSON: {error}") from None
    except ValueError:
        raise Invalid(f"{path}: holds a number with too many digits") from None
    except RecursionError:
        raise Invalid(f"{path}: is nested too deeply") from None
    return dict(document)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise Invalid(f"The key {quoted(key)} stands twice in one object.")
    return dict(pairs)


def _without_null_fields(document: Any) -> Any:
    """Drop the null fields of a namespace and its entries. Glance's exports have null for each that is not set."""
    if not isinstance(document, dict):
        return document
    lists = {
        kind.key: [without_nulls(entry) if isinstance(entry, dict) else entry for entry in document[kind.key]]
        for kind in KINDS
        if isinstance(document.get(kind.key), list)
    }
    return without_nulls(document) | lists


def _place_for(context: PluginContext, folder: Path, document: Document) -> Path:
    """Return the path to export a namespace to."""
    # The file system is asked whether a name is taken, since it may ignore case. An ASCII name suits any locale.
    stems = ("".join(re.findall("[A-Za-z0-9]", document.get(key, ""))) for key in ("display_name", "namespace"))
    stem = next(filter(None, stems), "namespace")
    paths = (folder / (f"{stem}.json" if number == 1 else f"{stem}-{number}.json") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path) or _holds(context, path, document["namespace"]))


def _holds(context: PluginContext, path: Path, namespace: str) -> bool:
    try:
        return path.is_file() and bool(json.loads(context.read_text(path))["namespace"] == namespace)
    except (GlanceError, ValueError, RecursionError, KeyError, TypeError):
        return False


def _write(path: Path, document: Document) -> None:
    text = json.dumps(document, indent=4, ensure_ascii=False) + "\n"
    draft = path.with_name(f".export-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            file.write(text.encode(errors="backslashreplace"))  # which gives a lone surrogate its JSON escape
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
