"""glance-manage: find the commands, read the config, run one."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from glance_core import PluginContext
from glance_core.errors import GlanceError
from glance_core.ports.commands import Command, add_config_arguments, one_line
from glance_core.runtime import config, discovery

GROUP = "glance_core.commands"


def main(argv: Sequence[str] | None = None) -> int:
    try:
        parser = _parser()
        arguments = parser.parse_args(argv)
        if arguments.local and arguments.config:
            parser.error("--local takes its config from its folder; leave out --config-dir and --config-file")
        logging.basicConfig(format="%(levelname)s %(message)s", level="DEBUG" if arguments.debug else "WARNING")
        if arguments.local:
            context = PluginContext.local(arguments.local)
        else:
            context = PluginContext.from_config(*(arguments.config or config.default_paths("glance-manage")))
        with closing(context):
            status: int = arguments.command.run(context, arguments) or 0
        return status
    except GlanceError as error:
        print(f"glance-manage: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="glance-manage", description="Look after an image service's catalog.")
    add_config_arguments(parser)
    families = parser.add_subparsers(required=True, metavar="COMMAND")
    commands: list[Command[PluginContext]] = [
        command for name in discovery.names(GROUP) for command in discovery.factory(GROUP, name)
    ]
    actions: dict[str, Any] = {}
    for command in sorted(commands, key=lambda each: each.words):
        family, _, action = command.words.partition(" ")
        if family not in actions:
            names = sorted(each.words.split()[1] for each in commands if each.words.startswith(f"{family} "))
            actions[family] = families.add_parser(family, help=", ".join(names)).add_subparsers(
                required=True, metavar="ACTION"
            )
        # Deployment tools still call Glance's older spelling, such as db_sync.
        for subparser in (
            actions[family].add_parser(action, help=command.help, description=command.help),
            families.add_parser(f"{family}_{action}", description=command.help),
        ):
            subparser.set_defaults(command=command)
            if command.add_arguments:
                command.add_arguments(subparser)
    return parser
