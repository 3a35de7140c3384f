"""glance-manage: find the commands, read the config, run one."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from glance_core import PluginContext
from glance_core.errors import ConfigError, one_line
from glance_core.ports.commands import Command, add_config_arguments
from glance_core.runtime import discovery
from glance_plugins.cli.commands import plugins
from glance_plugins.cli.common import open_context, reporting_errors

GROUP = "glance_core.commands"


@reporting_errors("glance-manage")
def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        return plugins.show(as_json=arguments.json)
    with closing(open_context(parser, arguments)) as context:
        status: int = arguments.command.run(context, arguments) or 0
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="glance-manage", description="Look after an image service's catalog.")
    add_config_arguments(parser)
    families = parser.add_subparsers(required=True, metavar="COMMAND")
    listing = families.add_parser("plugins", help=plugins.HELP, description=plugins.HELP)
    listing.add_argument("--json", action="store_true", help="print one JSON document")
    listing.set_defaults(command=None)
    commands = list(_commands())
    actions: dict[str, Any] = {}
    for command in sorted(commands, key=lambda each: each.words):
        family, _, action = command.words.partition(" ")
        if family not in actions:
            names = sorted(each.words.split()[1] for each in commands if each.words.startswith(f"{family} "))
            actions[family] = families.add_parser(family, help=", ".join(names)).add_subparsers(
                required=True, metavar="ACTION"
            )
        _bind(actions[family].add_parser(action, help=command.help, description=command.help), command)
        _add_legacy_spelling(families, command)
    return parser


def _add_legacy_spelling(families: Any, command: Command[PluginContext]) -> None:
    """Accept the command as one word too, such as db_sync. Deployment tools still use this older spelling."""
    _bind(families.add_parser(command.words.replace(" ", "_", 1), description=command.help), command)


def _bind(subparser: argparse.ArgumentParser, command: Command[PluginContext]) -> None:
    subparser.set_defaults(command=command)
    if command.add_arguments:
        command.add_arguments(subparser)


def _commands() -> Iterator[Command[PluginContext]]:
    for name in discovery.names(GROUP):
        try:
            yield from discovery.factory(GROUP, name)
        except ConfigError as error:  # `plugins` is needed most where an installation is broken
            print(f"glance-manage: some commands are missing: {one_line(error)}", file=sys.stderr)
