"""Finding the commands of glance-manage, and leaving out those that are malformed or clash."""

import argparse
import sys
from contextlib import redirect_stdout
from importlib import metadata

from glance_core.errors import one_line
from glance_core.ports import Command, add_config_arguments

GROUP = "glance_core.commands"
_OWN_DISTRIBUTION = "glance-core"
_GLANCES_FAMILIES = ("db", "store")


class CommandSet:
    """The commands that glance-manage offers. Of two that clash, the one that was added first stays."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.one_word_spellings: dict[str, Command] = {}  # such as db_sync, which deployment tools still use
        self.problems: dict[metadata.EntryPoint, list[str]] = {}
        self._owners = {"plugins": "glance-manage itself"}  # by words

    def add(self, entry: object, owner: str, *, is_built_in: bool = False) -> list[str]:
        """Add what an entry point names. Return a line for each thing that is left out."""
        if not isinstance(entry, list | tuple) or not all(isinstance(each, Command) for each in entry):
            return ["it must name a list of Command; write module:COMMANDS"]
        problems = []
        for command in entry:
            if command in self.commands:  # a test passes commands that may be installed too
                continue
            if fault := self._clash(command.words) or _fault_of_arguments(command):
                problems.append(f"its command {command.words!r} {fault}")
                continue
            self.commands.append(command)
            self._owners[command.words] = owner
            if is_built_in and command.words.split()[0] in _GLANCES_FAMILIES:
                spelling = command.words.replace(" ", "_")
                self.one_word_spellings[spelling], self._owners[spelling] = command, owner
        return problems

    def _clash(self, words: str) -> str | None:
        """Say which command has the same words. A word cannot be both a command and a family, either."""
        for taken, owner in self._owners.items():
            if words in (taken, taken.split()[0]) or taken == words.split()[0]:
                return f"clashes with {taken!r} of {owner}"
        return None


def installed_commands() -> CommandSet:
    """Import every plugin's commands, the built-in ones first, so that no other plugin can displace them."""
    found = CommandSet()
    # Not by name, as stevedore would: another distribution may use the name of a built-in entry point.
    for point in sorted(metadata.entry_points(group=GROUP), key=lambda each: (not _is_built_in(each), each.name)):
        try:
            with redirect_stdout(sys.stderr):  # a plugin may print while it is imported
                entry = point.load()
        except (Exception, SystemExit) as error:
            problems = [import_failure(point, error)]
        else:
            problems = found.add(entry, f"plugin {point.name}", is_built_in=_is_built_in(point))
        if problems:
            found.problems[point] = problems
    return found


def import_failure(point: metadata.EntryPoint, error: BaseException) -> str:
    return f"{point.value} cannot be imported: {type(error).__name__}: {one_line(error)}"


def _is_built_in(point: metadata.EntryPoint) -> bool:
    return point.dist is not None and point.dist.name == _OWN_DISTRIBUTION


def _fault_of_arguments(command: Command) -> str | None:
    """Try `add_arguments` on a spare parser, so that a failure cannot harm the real one."""
    if command.add_arguments is None:
        return None
    spare, program = argparse.ArgumentParser(), argparse.ArgumentParser(add_help=False)
    try:
        command.add_arguments(spare)
        spare.format_help()
    except (Exception, SystemExit) as error:
        return f"has an add_arguments that fails: {type(error).__name__}: {one_line(error)}"
    add_config_arguments(program)
    if taken := sorted({each.dest for each in program._actions} & {each.dest for each in spare._actions}):
        return f"has an argument {taken[0]}, which would hide that of glance-manage; give it another dest"
    return None
