"""`glance-manage store check` and `store drain`, and the list of the store commands."""

from argparse import ArgumentParser, Namespace
from functools import partial

from glance_core import Glance, PluginContext
from glance_core.ports import Command
from glance_plugins.cli.commands.findings import add_dry_run_argument, add_json_argument, report
from glance_plugins.cli.commands.store_usage import usage


def check(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        options = {name: getattr(arguments, name) for name in ("store", "verify", "repair", "dry_run")}
        work = partial(glance.as_admin().storage.check, **options)
        return report(lambda meter: work(meter=meter), arguments, if_none="The stores agree with the catalog.")


def drain(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        work = partial(glance.as_admin().storage.drain, arguments.source, arguments.target, dry_run=arguments.dry_run)
        return report(lambda meter: work(meter=meter), arguments, if_none="No image has data in that store.")


def _check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--store", metavar="ID", help="check this store alone")
    parser.add_argument("--verify", action="store_true", help="read all data and compare its hash")
    parser.add_argument("--repair", action="store_true", help="replace bad copies from good ones, and remove orphans")
    add_dry_run_argument(parser)
    add_json_argument(parser)


def _drain_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="FROM", help="the id of the store to empty")
    parser.add_argument("target", metavar="TO", help="the id of the store that takes the data")
    add_dry_run_argument(parser)
    add_json_argument(parser)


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
        add_arguments=add_json_argument,
    ),
]
