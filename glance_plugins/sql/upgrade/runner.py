"""The `alembic` upgrade runner: which step may run when."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from oslo_config import cfg
from sqlalchemy import Connection, insert, inspect

from glance_core import PluginContext, Release
from glance_core.errors import ConfigError, Conflict, Unavailable
from glance_core.ports import Phase, RowProgress, SchemaState
from glance_plugins.sql import baseline
from glance_plugins.sql.catalog.servers import live_servers, servers
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.engines import make_engine
from glance_plugins.sql.upgrade import backfill, ddl, render
from glance_plugins.sql.upgrade.history import (
    CORE,
    History,
    Step,
    glance_version,
    installed_schemas,
    ledger,
    read_histories,
)
from glance_plugins.sql.upgrade.turn import take_turn

OPTS = [
    cfg.IntOpt(
        "lock_wait_seconds",
        default=300,
        min=0,
        help="For how long a change of a table keeps trying while another transaction has the table in use, "
        "and for how long a schema command waits for another.",
    ),
    cfg.IntOpt(
        "turn_seconds",
        default=30,
        min=1,
        help="For how long a schema command that was killed or has frozen keeps others waiting.",
    ),
]


class AlembicRunner:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._options = context.options(OPTS, "upgrade")
        self._schemas = context.shared(installed_schemas)
        self._database = context.shared(Database)
        self._database.wait_until_reachable()

    def state(self) -> SchemaState:
        histories = self._histories()
        pending = {step.phase for history in histories for step in history.pending()}
        if Phase.MIGRATE not in pending and any(map(self._rows_left, histories)):
            pending.add(Phase.MIGRATE)
        versions = {history.owner: version for history in histories if (version := history.version())}
        return SchemaState(
            version=versions.pop(CORE, None) or self._database.read(glance_version) or None,
            pending=[phase for phase in Phase if phase in pending],
            # The plugins that come with the core have its version.
            plugin_versions={owner: each for owner, each in versions.items() if not owner.startswith(f"{CORE}.")},
        )

    def run(self, phase: Phase, /) -> None:
        histories = self._histories()
        if not any(history.pending(*list(Phase)[: _position(phase) + 1]) for history in histories):
            self._move_late_rows(histories, phase)
            return
        with self._editor() as editor:
            histories = self._histories()
            for history in histories:
                self._refuse_out_of_order(history, phase)
            for history in histories:
                self._advance(editor, history.owner, phase)

    def sync(self) -> None:
        histories = self._histories()
        if not any(history.pending() for history in histories):
            self._move_late_rows(histories, Phase.CONTRACT)
            return
        with self._editor() as editor:
            for owner in self._schemas:
                self._advance(editor, owner, Phase.CONTRACT)

    def move_rows(self, limit: int | None, /) -> Iterator[RowProgress]:
        for history in self._histories():
            for migration in history.data_migrations():
                moved = 0
                for progress in backfill.move_rows(
                    self._database, f"{history.owner} {migration.name}", migration, limit
                ):
                    moved = progress.moved
                    yield progress
                limit = None if limit is None else limit - moved

    def _refuse_out_of_order(self, history: History, phase: Phase) -> None:
        release = history.target
        for step in history.pending():
            if step.release == release and step.phase is phase:
                break
            if step.release < release and history.was_used_before() and not history.can_catch_up(step.release):
                raise Conflict(
                    f"the upgrade of {history.owner} to {step.release} has not had its {step.phase} phase; finish "
                    "that upgrade first, or stop the older servers and run: glance-manage db sync"
                )
            if step.release == release and _position(step.phase) < _position(phase):
                raise Conflict(f"{phase} cannot run yet; first run: glance-manage db {step.phase}")
        is_expanding = phase is Phase.EXPAND and Step(release, phase) in history.pending()
        if is_expanding and history.was_used_before() and (count := self._rows_left(history)):
            raise Conflict(
                f"{count} rows of {history.owner} are still in the form of an earlier release; "
                "first run: glance-manage db online_data_migrations"
            )
        if history.pending(phase):
            self._refuse_older_servers(history, Step(release, phase))

    def _refuse_older_servers(self, history: History, step: Step) -> None:
        """Raise `Conflict` if the step would break a running server.

        Two releases may serve until the later one contracts.
        """
        owner = history.owner

        def would_break(release: Release) -> bool:
            if step.phase is Phase.CONTRACT:
                return release < step.release
            return history.path.is_beyond_one_step(release, step.release)

        def hosts(connection: Connection) -> set[tuple[Release, str]]:
            return live_servers(connection, owner) if inspect(connection).has_table(servers.name) else set()

        older = sorted(f"{release} on {host}" for release, host in self._database.read(hosts) if would_break(release))
        if older:
            raise Conflict(
                f"{step.phase} of {step.release} must wait, because an older {owner} still serves: {', '.join(older)}. "
                "Upgrade or stop it; the record of a server that was killed lapses after [recovery] lease_seconds"
            )

    def _advance(self, editor: ddl.SchemaEditor, owner: str, last: Phase) -> None:
        """Run the owner's steps up to the end of this release's phase `last`."""
        history = self._history(owner)
        if not history.rows and owner == CORE:
            editor.transaction(_create_baseline)
        phase_begun = None
        for step in history.pending():
            if (step.release, _position(step.phase)) > (history.target, _position(last)):
                break
            if phase_begun != (phase_begun := (step.release, step.phase)):
                self._refuse_older_servers(history, step)
                # Before contracting too: older servers wrote rows in the old form until they stopped.
                self._move_all_rows(self._history(owner))
            self._apply(editor, history, step)
        if phase_begun is None:
            self._move_late_rows([history], last)

    def _move_late_rows(self, histories: Sequence[History], phase: Phase) -> None:
        """Repeat a phase that has ended. Only rows can be left of it, and moving them takes no turn."""
        if phase is not Phase.EXPAND:
            for history in histories:
                self._move_all_rows(history)

    def _apply(self, editor: ddl.SchemaEditor, history: History, step: Step) -> None:
        try:
            statements = render.statements(step.revision, editor.dialect) if step.revision else []
        except Exception as error:
            raise ConfigError(f"revision {' '.join(step.key)} of {history.owner} failed: {error!r}") from error
        for count in range(history.statements_run(step) + 1, len(statements) + 1):
            record = partial(history.record, step=step, statements=count, is_done=count == len(statements))
            editor.apply(statements[count - 1], record)
        if history.statements_run(step) >= len(statements):
            editor.transaction(partial(history.record, step=step, statements=len(statements), is_done=True))

    def _move_all_rows(self, history: History) -> None:
        for migration in history.data_migrations():
            for progress in backfill.move_rows(self._database, migration.name, migration, None):
                if progress.error:
                    raise Unavailable(f"data migration {migration.name} of {history.owner} failed: {progress.error}")

    def _rows_left(self, history: History) -> int:
        return sum(backfill.count_rows(self._database, each) for each in history.data_migrations())

    def _histories(self) -> Sequence[History]:
        return self._database.read(partial(read_histories, schemas=self._schemas))

    def _history(self, owner: str) -> History:
        return next(each for each in self._histories() if each.owner == owner)

    @contextmanager
    def _editor(self) -> Iterator[ddl.SchemaEditor]:
        wait_seconds = self._options.lock_wait_seconds
        with (
            take_turn(self._database, seconds=self._options.turn_seconds, wait_seconds=wait_seconds) as confirm,
            ddl.editing(make_engine(self._context), confirm, wait_seconds) as editor,
        ):
            yield editor


def _position(phase: Phase) -> int:
    return list(Phase).index(phase)


def _create_baseline(connection: Connection) -> None:
    """Create our ledger, and the tables of Glance 2026.2 unless Glance has made them."""
    ledger.create(connection, checkfirst=True)
    if glance_version(connection):
        return
    # MySQL commits each statement, so any of this may be there from a run that was cut short.
    baseline.metadata.create_all(connection, checkfirst=True)
    for table in baseline.metadata.sorted_tables:
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(insert(baseline.alembic_version), {"version_num": baseline.VERSION})
