"""The `glance_core.commands` port: subcommands of glance-manage. Private, for the built-in plugins.

An entry point names a sequence of commands, not a factory, because the config is read after the arguments.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Context = TypeVar("Context")


@dataclass(frozen=True, kw_only=True)
class Command(Generic[Context]):
    """`words` is what the operator types, such as `db sync`. `run` may return an exit status."""

    words: str
    help: str
    run: Callable[[Context, Namespace], int | None]
    add_arguments: Callable[[ArgumentParser], object] | None = None
