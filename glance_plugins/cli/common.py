"""What the operator's commands share: finding the config, reporting errors, and printing tables and untrusted text."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence

from glance_core import PluginContext
from glance_core.errors import GlanceError, one_line
from glance_core.runtime import config
from glance_core.runtime.context import config_of, with_config

Main = Callable[[Sequence[str] | None], int]


def open_context(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> PluginContext:
    """Set up logging, and read the config that the arguments name."""
    if arguments.local is not None and arguments.config:
        parser.error("--local takes its config from its folder; leave out --config-dir and --config-file")
    logging.basicConfig(format="%(levelname)s %(message)s", level="DEBUG" if arguments.debug else "WARNING")
    if not arguments.debug:  # it logs a traceback for a refusal that the command then explains
        logging.getLogger("oslo_db.sqlalchemy.exc_filters").setLevel(logging.ERROR)
    if arguments.local is not None:
        return without_deadline(PluginContext.local(arguments.local))
    return without_deadline(PluginContext.from_config(*(arguments.config or config.default_paths(parser.prog))))


def without_deadline(context: PluginContext) -> PluginContext:
    """Return the context with no limit on a transaction's time, since a command may go through a whole table."""
    return with_config(context, config_of(context).with_fixed({("database", "deadline_seconds"): 0}))


def reporting_errors(program: str) -> Callable[[Main], Callable[..., int]]:
    """Make a `main` end with one line and an exit status, in place of a traceback."""

    def decorate(main: Main) -> Callable[..., int]:
        def run(argv: Sequence[str] | None = None) -> int:
            try:
                return main(argv)
            except GlanceError as error:
                print(f"{program}: {one_line(error)}", file=sys.stderr)
                return 1
            except KeyboardInterrupt:
                return 130

        return run

    return decorate


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows in columns, aligned to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Escape the characters that a terminal would not show as they are."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
