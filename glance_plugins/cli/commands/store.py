"""`glance-manage store check`, `store drain` and `store usage`."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict
from functools import partial

from glance_core import Glance, PluginContext, StoreFinding
from glance_core.ports.commands import Command
from glance_plugins.cli import report
from glance_plugins.cli.progress import Bars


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


def usage(context: PluginContext, arguments: Namespace) -> None:
    with Glance(context) as glance:
        stores = glance.as_admin().storage.usage()
    print(json.dumps({"stores": [asdict(each) for each in stores]}) if arguments.json else report.usage_table(stores))


def _run(work: Callable[..., Generator[StoreFinding, None, None]], arguments: Namespace, *, if_none: str) -> int:
    with closing(Bars()) as bars, closing(work(dry_run=arguments.dry_run, meter=bars)) as findings:
        try:
            if arguments.json:
                return report.exit_status(report.as_json(findings, bars.print))
            return report.exit_status(report.as_text(findings, bars.print, if_none=if_none))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
            return 1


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
    Command(words="store usage", help="count what each store holds", run=usage, add_arguments=_json_argument),
]
