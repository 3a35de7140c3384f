"""The `glance-manage db` commands that upgrade the schema."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from functools import partial

from oslo_config import cfg

from glance_core import PluginContext, Release
from glance_core.errors import GlanceError, Invalid, one_line
from glance_core.ports import Command, Phase, RowProgress, UpgradeRunner
from glance_core.ports.commands import PositionalFlag
from glance_core.runtime.assembly import upgrade_runner

OPTS = [
    cfg.StrOpt(
        "expected_release",
        help="If this is another release, the commands that change the schema exit with 78. For deployment tools.",
    )
]

WRONG_RELEASE = 78
NEXT_PHASE = {Phase.EXPAND: 3, Phase.MIGRATE: 4, Phase.CONTRACT: 5}  # as Glance's
RUN_AGAIN, ROWS_FAILED, BAD_COUNT = 1, 2, 127  # as Cinder's
REPORT_SECONDS = 2


def version(context: PluginContext, arguments: Namespace) -> None:
    state = upgrade_runner(context).state()
    print(state.version or "The database is empty.")
    for plugin, its_version in state.plugin_versions.items():
        print(plugin, its_version)


def check(context: PluginContext, arguments: Namespace) -> int:
    if not (pending := upgrade_runner(context).state().pending):
        print("The database is up to date.")
        return 0
    print(f"The database needs an upgrade. Next, run: glance-manage db {pending[0]}")
    return NEXT_PHASE[pending[0]]


def sync(runner: UpgradeRunner, arguments: Namespace) -> None:
    # Glance ignores the word, and a deployment tool writes the database's name there. Every version has a digit.
    if arguments.version != str(Release.current()) and any(map(str.isdigit, arguments.version or "")):
        raise Invalid(f"this release can bring the database to {Release.current()} only; leave out the version")
    runner.sync()
    print(f"The database is up to date, at {runner.state().version}.")


def run_phase(phase: Phase, runner: UpgradeRunner, arguments: Namespace) -> None:
    if phase is Phase.MIGRATE and Phase.EXPAND not in runner.state().pending:
        _print_progress(runner.move_rows(None))  # the phase itself would do this in silence
    runner.run(phase)
    state = runner.state()
    print(f"The {phase} phase is done; the database is at {state.version}.")


def move_rows(context: PluginContext, arguments: Namespace) -> int:
    given = arguments.max_count
    if given is not None and not (given.isdecimal() and len(given) < 19 and int(given)):
        print("glance-manage: --max_count must be a whole number above 0", file=sys.stderr)
        return BAD_COUNT
    try:
        results = _print_progress(upgrade_runner(context).move_rows(given and int(given)))
    except GlanceError as error:
        print(f"glance-manage: {one_line(error)}", file=sys.stderr)
        return ROWS_FAILED  # with 1, a script would try for ever
    if not results:
        print("No data migration applies to this schema.")
    if given and any(each.moved for each in results):
        return RUN_AGAIN
    return ROWS_FAILED if any(each.error for each in results) else 0


def _print_progress(updates: Iterable[RowProgress]) -> list[RowProgress]:
    """Print progress every few seconds, and then each migration's result."""
    latest, reported = {}, time.monotonic()
    for progress in updates:
        latest[progress.name] = progress
        if time.monotonic() - reported > REPORT_SECONDS:
            print(f"{progress.name}: {progress.moved} of {progress.found} rows so far", flush=True)
            reported = time.monotonic()
    for each in latest.values():
        failure = f"; failed: {each.error}" if each.error else ""
        print(f"{each.name}: {each.found} found, {each.moved} moved, {each.found - each.moved} left{failure}")
    return list(latest.values())


def _schema_command(
    words: str, help: str, change: Callable[[UpgradeRunner, Namespace], None], *, takes_version: bool = False
) -> Command:
    """Make a command that changes the schema, unless the config expects another release."""

    def run(context: PluginContext, arguments: Namespace) -> int:
        expected, release = context.options(OPTS, "upgrade").expected_release, Release.current()
        if expected and expected != str(release):
            print(f"glance-manage: this is release {release}, but {expected!r} is expected", file=sys.stderr)
            return WRONG_RELEASE
        change(upgrade_runner(context), arguments)
        return 0

    return Command(words=words, help=help, run=run, add_arguments=_legacy_version_arguments if takes_version else None)


def _legacy_version_arguments(parser: ArgumentParser) -> None:
    """Accept the target version that Glance's `db sync` takes, as a flag or as a word."""
    parser.add_argument("--version", help="any version but this release is refused; other words are ignored")
    parser.add_argument("version", nargs="?", action=PositionalFlag)


def _count_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--max_count", "--max-count", metavar="N", help="move at most N rows, and exit with 1 if any")


COMMANDS = [
    Command(words="db version", help="print the schema's version", run=version),
    Command(words="db check", help="exit with 3, 4 or 5 if expand, migrate or contract is due", run=check),
    _schema_command("db sync", "create the schema, or run every phase that is due", sync, takes_version=True),
    _schema_command("db upgrade", "the same as sync", sync, takes_version=True),
    _schema_command(
        "db expand", "add what this release needs, while the last one serves", partial(run_phase, Phase.EXPAND)
    ),
    _schema_command("db migrate", "move rows to their new form", partial(run_phase, Phase.MIGRATE)),
    _schema_command("db contract", "end the upgrade, once no older server runs", partial(run_phase, Phase.CONTRACT)),
    Command(
        words="db online_data_migrations",
        help="move the rows that are still in an old form",
        run=move_rows,
        add_arguments=_count_argument,
    ),
]
