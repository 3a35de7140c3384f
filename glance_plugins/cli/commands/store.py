"""`glance-manage store check` and `store drain`, and the list of the store commands."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from functools import partial

from tqdm import tqdm

from glance_core import Glance, Meter, PluginContext, StoreFinding
from glance_core.ports import Command
from glance_plugins.cli.commands.store_usage import usage
from glance_plugins.cli.common import printable

PROBLEMS_REMAIN = 3  # the exit status
_OUTCOMES = ("left", "planned", "done", "skipped")

Print = Callable[[str], None]


def check(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        work = partial(
            glance.as_admin().storage.check, store=arguments.store, verify=arguments.verify, repair=arguments.repair
        )
        return _run(work, arguments, if_none="The stores agree with the catalog.")


def drain(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        work = partial(glance.as_admin().storage.drain, arguments.source, arguments.target)
        return _run(work, arguments, if_none="No image has data in that store.")


def _run(work: Callable[..., Generator[StoreFinding, None, None]], arguments: Namespace, *, if_none: str) -> int:
    """Run a check or a drain, print its findings, and return the exit status."""
    with closing(_ProgressBars()) as bars, closing(work(dry_run=arguments.dry_run, meter=bars)) as findings:
        try:
            if arguments.json:
                return _exit_status(_print_json(findings, bars.print))
            return _exit_status(_print_text(findings, bars.print, if_none=if_none))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
            return 1


def _print_text(findings: Iterable[StoreFinding], show: Print, *, if_none: str) -> Counter[str]:
    """Print a line for each finding as it comes, and return how many had each outcome."""
    counts: Counter[str] = Counter()
    for each in findings:
        counts[each.outcome] += 1
        subject = " ".join(filter(None, [each.store, each.name or each.image_id]))
        show(printable(f"{each.outcome:7} {each.kind:11} {subject}: {each.detail}"))
    summary = ", ".join(f"{counts[outcome]} {outcome}" for outcome in _OUTCOMES if counts[outcome])
    show(f"In all: {summary}." if summary else if_none)
    return counts


def _print_json(findings: Iterable[StoreFinding], show: Print) -> Counter[str]:
    """Print the findings as they come, as one JSON document, and return how many had each outcome.

    Skipped findings are only counted. The document is closed even if the work is cut short.
    """
    counts: Counter[str] = Counter()
    held, is_complete = None, False  # a line is held until it is known whether a comma follows
    show('{"findings": [')
    try:
        for each in findings:
            counts[each.outcome] += 1
            if each.outcome != "skipped":
                if held:
                    show(f"  {held},")
                held = json.dumps(asdict(each), default=datetime.isoformat)
        is_complete = True
    finally:
        if held:
            show(f"  {held}")
        summary = json.dumps({outcome: counts[outcome] for outcome in _OUTCOMES})
        show(f'], "summary": {summary}, "complete": {json.dumps(is_complete)}}}')
    return counts


def _exit_status(counts: Counter[str]) -> int:
    return PROBLEMS_REMAIN if counts["left"] or counts["planned"] else 0


class _ProgressBars(Meter):
    """Shows progress on stderr, if that is a terminal."""

    def __init__(self) -> None:
        hidden = not sys.stderr.isatty()
        self._items = tqdm(unit="", leave=False, disable=hidden, dynamic_ncols=True)
        self._bytes = tqdm(desc="read", unit="B", unit_scale=True, leave=False, disable=hidden, dynamic_ncols=True)

    def begin(self, stage: str, total: int | None) -> None:
        self._items.set_description_str(stage, refresh=False)
        self._items.reset(total or 0)

    def step(self) -> None:
        self._items.update()

    def read(self, count: int) -> None:
        self._bytes.update(count)

    def print(self, line: str) -> None:
        with tqdm.external_write_mode():
            print(line, flush=True)

    def close(self) -> None:
        self._bytes.close()
        self._items.close()


def _check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--store", metavar="ID", help="check this store alone")
    parser.add_argument("--verify", action="store_true", help="read all data and compare its hash")
    parser.add_argument("--repair", action="store_true", help="replace bad copies from good ones, and remove orphans")
    _common_arguments(parser)


def _drain_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="FROM", help="the id of the store to empty")
    parser.add_argument("target", metavar="TO", help="the id of the store that takes the data")
    _common_arguments(parser)


def _common_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and change nothing")
    _json_argument(parser)


def _json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


COMMANDS = [
    Command(
        words="store check",
        help="find data that is missing, damaged or orphaned",
        run=check,
        add_arguments=_check_arguments,
    ),
    Command(words="store drain", help="move every image to another store", run=drain, add_arguments=_drain_arguments),
    Command(
        words="store usage",
        help="count what each store and each project holds",
        run=usage,
        add_arguments=_json_argument,
    ),
]
