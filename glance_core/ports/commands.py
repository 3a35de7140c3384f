"""The `glance_core.commands` port, and what all commands share. Private, for the built-in plugins.

An entry point names a sequence of commands, not a factory, because the config is read after the arguments.
"""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Context = TypeVar("Context")


@dataclass(frozen=True, kw_only=True)
class Command(Generic[Context]):
    """A command. `words` is what the operator types, such as `db sync`, and `run` may return an exit status."""

    words: str
    help: str
    run: Callable[[Context, Namespace], int | None]
    add_arguments: Callable[[ArgumentParser], object] | None = None


class PositionalFlag(Action):
    """An optional positional argument that stands for the flag of the same name, as glance-manage allows."""

    def __init__(self, option_strings: list[str], dest: str, **options: Any) -> None:
        options.update(help=SUPPRESS, required=False)
        super().__init__(option_strings, dest, **options)

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: object, flag: object = None) -> None:
        if value is not None:
            setattr(namespace, self.dest, value)


def add_config_arguments(parser: ArgumentParser) -> None:
    """Add `config` (paths, in the order given), `local` and `debug`."""
    paths = {"--config-dir": ("DIR", "read the *.conf files in DIR"), "--config-file": ("FILE", "read FILE")}
    for flag, (metavar, text) in paths.items():
        parser.add_argument(flag, dest="config", action="append", metavar=metavar, help=f"{text}; later ones win")
    parser.add_argument("--local", metavar="DIR", help="need no config: use SQLite and a file store in DIR")
    parser.add_argument("-d", "--debug", action="store_true", help="log in detail")
