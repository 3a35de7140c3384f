"""Printing findings as they come, as lines of text or as one JSON document."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from datetime import datetime

from glance_core import StoreFinding, StoreUsage

SOMETHING_IS_LEFT = 3
_OUTCOMES = ("left", "planned", "done", "skipped")

Print = Callable[[str], None]


def as_text(findings: Iterable[StoreFinding], show: Print, *, if_none: str) -> Counter[str]:
    tally: Counter[str] = Counter()
    for each in findings:
        tally[each.outcome] += 1
        subject = " ".join(filter(None, [each.store, each.name or each.image_id]))
        show(printable(f"{each.outcome:7} {each.kind:11} {subject}: {each.detail}"))
    counts = ", ".join(f"{tally[outcome]} {outcome}" for outcome in _OUTCOMES if tally[outcome])
    show(f"In all: {counts}." if counts else if_none)
    return tally


def as_json(findings: Iterable[StoreFinding], show: Print) -> Counter[str]:
    """What was skipped is only counted. The document is closed even if the work is cut short."""
    tally: Counter[str] = Counter()
    held, is_complete = None, False  # a line is held until it is known whether a comma follows
    show('{"findings": [')
    try:
        for each in findings:
            tally[each.outcome] += 1
            if each.outcome != "skipped":
                if held:
                    show(f"  {held},")
                held = json.dumps(asdict(each), default=datetime.isoformat)
        is_complete = True
    finally:
        if held:
            show(f"  {held}")
        summary = json.dumps({outcome: tally[outcome] for outcome in _OUTCOMES})
        show(f'], "summary": {summary}, "complete": {json.dumps(is_complete)}}}')
    return tally


def usage_table(stores: Iterable[StoreUsage]) -> str:
    rows = [("Store", "Copies", "Bytes", "Pending copies", "Pending bytes")]
    for each in stores:
        name = printable(each.store if each.is_configured else f"{each.store or '?'} (not configured)")
        rows.append((name, str(each.copies), str(each.bytes), str(each.pending_copies), str(each.pending_bytes)))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, counts, widths)]) for name, *counts in rows)


def exit_status(tally: Counter[str]) -> int:
    return SOMETHING_IS_LEFT if tally["left"] or tally["planned"] else 0


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
