"""The `glance_core.commands` port, and the arguments that the project's programs share.

An entry point names a list of commands, not a factory, because the config is read after the arguments.
"""

import inspect
import re
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

_WORD = "[a-z0-9][a-z0-9_-]*"


@dataclass(frozen=True)
class Command:
    """A command of glance-manage. `words` is what the operator types: `report`, or a family and an action, `db sync`.

    `run(context, arguments)` gets a `PluginContext` and what argparse has parsed. It opens the service with
    `with Glance(context) as glance`, and returns an exit status, or None for 0. A `GlanceError` from it becomes one
    line and the status 1. `add_arguments(parser)` declares its arguments, and may be called more than once.
    """

    words: str
    _: KW_ONLY
    help: str
    run: Callable[[Any, Namespace], int | None]
    add_arguments: Callable[[ArgumentParser], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.words, str) or not re.fullmatch(f"{_WORD}( {_WORD})?", self.words):
            raise ValueError(f"a command is one or two words of lower-case letters, digits, _ or -; not {self.words!r}")
        if not isinstance(self.help, str):
            raise ValueError(f"command {self.words}: help must be a string")
        run = self.run
        if inspect.iscoroutinefunction(run) or inspect.isgeneratorfunction(run) or inspect.isasyncgenfunction(run):
            raise ValueError(f"command {self.words}: run is async or yields, so its body would never run")
        try:
            inspect.signature(run, follow_wrapped=False).bind("context", "arguments")
        except TypeError:
            raise ValueError(f"command {self.words}: run must be a function of (context, arguments)") from None


class PositionalFlag(Action):
    """An optional positional argument that stands for the flag of the same name, as glance-manage allows."""

    def __init__(self, option_strings: list[str], dest: str, **options: Any) -> None:
        options.update(help=SUPPRESS, required=False)
        super().__init__(option_strings, dest, **options)

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: object, flag: object = None) -> None:
        if value is not None:
            setattr(namespace, self.dest, value)


def add_config_arguments(parser: ArgumentParser) -> None:
    """Give a program of your own `--config-file`, `--config-dir`, `--local` and `--debug`.

    They are parsed into `config` (paths, in the order given, or None), `local` and `debug`.
    """
    paths = {"--config-dir": ("DIR", "read the *.conf files in DIR"), "--config-file": ("FILE", "read FILE")}
    for flag, (metavar, text) in paths.items():
        parser.add_argument(flag, dest="config", action="append", metavar=metavar, help=f"{text}; later ones win")
    parser.add_argument("--local", metavar="DIR", help="need no config: use SQLite and a file store in DIR")
    parser.add_argument("-d", "--debug", action="store_true", help="log in detail")
