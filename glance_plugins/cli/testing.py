"""Testing a plugin's commands for glance-manage, with no installation and no other process."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from glance_core import Glance, PluginContext
from glance_core.ports import Command
from glance_plugins.cli import manage
from glance_plugins.cli.commands.installed import CommandSet, installed_commands
from glance_plugins.cli.common import afresh, reporting_errors, without_deadline

__all__ = ["CommandContract", "CommandResult", "run_command"]


@dataclass(frozen=True)
class CommandResult:
    """A command's exit status, and what it printed to stdout and to stderr."""

    status: int
    out: str
    err: str


def run_command(glance: Glance, *argv: str, commands: Sequence[Command] = ()) -> CommandResult:
    """Run `glance-manage` with these words, on the config, data and plugins of a service, which stays open.

    `commands` are offered beside the installed ones. Raise `AssertionError` if glance-manage would leave one out.
    """
    found = _beside_the_installed(commands)

    def context_of_its_own(*_: object) -> PluginContext:
        return without_deadline(afresh(glance.context))

    main = reporting_errors(manage.PROGRAM)(lambda words: manage.run(found, words, context_of_its_own))
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = main(argv)
        except SystemExit as ended:  # as argparse does
            if isinstance(ended.code, str):
                print(ended.code, file=err)
            status = ended.code if isinstance(ended.code, int) else int(ended.code is not None)
    return CommandResult(status, out.getvalue(), err.getvalue())


class CommandContract:
    """Tests that glance-manage accepts a plugin's commands. It runs none of them.

    Subclass it under a name that starts with `Test`, and give it a fixture `commands`: what the entry point names.
    """

    def test_each_command_is_well_formed_and_has_words_of_its_own(self, commands: Sequence[Command]) -> None:
        _beside_the_installed(commands)
        if not commands:
            raise AssertionError("the list has no command")

    def test_each_command_explains_itself(self, commands: Sequence[Command], glance_service: Glance) -> None:
        for command in commands:
            result = run_command(glance_service, *command.words.split(), "--help", commands=commands)
            if result.status or not command.help.strip():
                raise AssertionError(f"the command {command.words!r} gives no help. {result.err}")


def _beside_the_installed(commands: Sequence[Command]) -> CommandSet:
    found = installed_commands()
    if problems := found.add(commands, "the plugin under test"):
        raise AssertionError(f"glance-manage would refuse the plugin: {'; '.join(problems)}")
    return found
