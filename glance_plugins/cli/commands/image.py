"""`glance-manage image stranded` and `image reset`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from glance_core import Glance, PluginContext
from glance_core.ports import Command
from glance_plugins.cli.commands.findings import add_dry_run_argument, add_json_argument, report


def stranded(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        storage = glance.as_admin().storage
        return report(
            lambda _: storage.stranded(idle_seconds=arguments.idle * 60), arguments, if_none="No image is stranded."
        )


def reset(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        findings = glance.as_admin().storage.reset(
            *arguments.ids,
            idle_seconds=arguments.idle * 60,
            discard_staged=arguments.discard_staged,
            dry_run=arguments.dry_run,
        )
        return report(lambda _: findings, arguments, if_none="")


def _minutes(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ArgumentTypeError("must be a whole number of minutes")
    return int(text)


def _stranded_arguments(parser: ArgumentParser) -> None:
    text = "take Glance's work for dead after this much silence (default: 60; 0 if no Glance runs)"
    parser.add_argument("--idle", type=_minutes, default=60, metavar="MINUTES", help=text)
    add_json_argument(parser)


def _reset_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="an image's id")
    parser.add_argument("--discard-staged", action="store_true", help="also give up data that waits for its import")
    add_dry_run_argument(parser)
    _stranded_arguments(parser)


COMMANDS = [
    Command(
        "image stranded",
        help="list the work that Glance left unfinished",
        run=stranded,
        add_arguments=_stranded_arguments,
    ),
    Command("image reset", help="make stranded images queued and empty", run=reset, add_arguments=_reset_arguments),
]
