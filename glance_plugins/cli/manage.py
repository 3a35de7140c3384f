"""glance-manage: find the commands, read the config, run one."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

from glance_core import PluginContext
from glance_core.ports import Command
from glance_plugins.cli.commands import plugins
from glance_plugins.cli.commands.installed import CommandSet, installed_commands
from glance_plugins.cli.common import new_parser, open_context, printable, reporting_errors

PROGRAM = "glance-manage"
_CHOSEN = "chosen command"  # with a space, so that no command's argument has this name


@reporting_errors(PROGRAM)
def main(argv: Sequence[str] | None = None) -> int:
    found = installed_commands()
    for point, problems in found.problems.items():
        line = f"{PROGRAM}: some commands of plugin {point.name} are missing: {'; '.join(problems)}"
        print(printable(line), file=sys.stderr)
    return run(found, argv, open_context)


def run(
    found: CommandSet,
    argv: Sequence[str] | None,
    make_context: Callable[[argparse.ArgumentParser, argparse.Namespace], PluginContext],
) -> int:
    """Run the command that `argv` names, and return its exit status."""
    parser = _parser(found)
    arguments = parser.parse_args(argv)
    command: Command | None = vars(arguments).pop(_CHOSEN)
    if command is None:
        return plugins.show(as_json=arguments.json)
    with closing(make_context(parser, arguments)) as context:
        return command.run(context, arguments) or 0


def _parser(found: CommandSet) -> argparse.ArgumentParser:
    parser = new_parser(PROGRAM, "Look after an image service's catalog.")
    first_words = parser.add_subparsers(required=True, metavar="COMMAND")
    listing = first_words.add_parser("plugins", help=plugins.HELP, description=plugins.HELP)
    listing.add_argument("--json", action="store_true", help="print one JSON document")
    listing.set_defaults(**{_CHOSEN: None})
    in_order = sorted(found.commands, key=lambda each: each.words.split())
    for word, commands in groupby(in_order, key=lambda each: each.words.split()[0]):
        by_action = {each.words.partition(" ")[2]: each for each in commands}
        if "" in by_action:
            _add(first_words, word, by_action[""])
            continue
        family = first_words.add_parser(word, help=", ".join(by_action))
        actions = family.add_subparsers(required=True, metavar="ACTION")
        for action, command in by_action.items():
            _add(actions, action, command)
    for spelling, command in found.one_word_spellings.items():
        _add(first_words, spelling, command, is_listed=False)
    return parser


def _add(subparsers: Any, word: str, command: Command, *, is_listed: bool = True) -> None:
    listed = {"help": command.help.replace("%", "%%")} if is_listed else {}  # argparse takes it for a format
    subparser = subparsers.add_parser(word, description=command.help, **listed)
    subparser.set_defaults(**{_CHOSEN: command})
    if command.add_arguments:
        command.add_arguments(subparser)
