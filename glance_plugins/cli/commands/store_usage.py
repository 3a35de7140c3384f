"""`glance-manage store usage`."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from glance_core import Glance, PluginContext, ProjectUsage, StoreUsage
from glance_plugins.cli.common import printable

_COUNTS = ("Copies", "Bytes", "Pending copies", "Pending bytes")

Row = Sequence[str | int | None]


def usage(context: PluginContext, arguments: Namespace) -> None:
    with Glance(context) as glance:
        storage = glance.as_admin().storage
        stores, projects = storage.usage(), storage.usage_by_project()
        free, staging = storage.free_bytes(), storage.staging()
    staged_bytes = sum(each.staged_bytes for each in projects)
    if arguments.json:
        document = {
            "stores": [{**asdict(each), "free_bytes": free.get(each.store)} for each in stores],
            "staged_bytes": staged_bytes,
            "staging": asdict(staging),
            "projects": [asdict(each) for each in projects],
        }
        print(json.dumps(document))
        return
    print(_table([("Store", *_COUNTS, "Free bytes"), *((*_row(each), free.get(each.store)) for each in stores)]))
    of_nodes: list[Row] = [
        ("all nodes", None, staged_bytes, None),
        ("this node", staging.files, staging.bytes, staging.free_bytes),
    ]
    print("\n" + _table([("Staged on", "Files", "Bytes", "Free bytes"), *of_nodes]))
    if projects:
        rows = (row for each in projects for row in _rows_of(each))
        print("\n" + _table([("Project", "Store", *_COUNTS), *rows], names=2))


def _row(store: StoreUsage) -> Row:
    name = store.store if store.is_configured else f"{store.store or '?'} (not configured)"
    return name, store.copies, store.bytes, store.pending_copies, store.pending_bytes


def _rows_of(project: ProjectUsage) -> Iterator[Row]:
    name = project.project or "(no owner)"
    yield from ((name, *_row(each)) for each in project.stores)
    if project.staged_bytes:
        yield name, "(staged)", None, project.staged_bytes, None, None


def _table(rows: Sequence[Row], names: int = 1) -> str:
    """Align the first `names` columns left, and the numbers right. None is shown as a dash."""
    cells = [["-" if each is None else printable(str(each)) for each in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, row[:names], widths), *map(str.rjust, row[names:], widths[names:])]) for row in cells
    )
