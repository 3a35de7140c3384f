"""The record of the steps that a database has had, for each schema.

It is cheap enough for every start-up, since it does not import alembic.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Integer,
    MetaData,
    Row,
    String,
    Table,
    insert,
    inspect,
    select,
    update,
)

from glance_core import PluginContext, Release
from glance_core.errors import ConfigError
from glance_core.ports import Phase
from glance_plugins.sql import baseline
from glance_plugins.sql.upgrade import revisions
from glance_plugins.sql.upgrade.release_path import ReleasePath
from glance_plugins.sql.upgrade.schemas import LONGEST_NAME, DataMigration, Revision, Schema

GROUP = "glance_core.migrations"
CORE = revisions.SCHEMA.name

# A table of our own, so that Glance sees its version row unchanged and can keep serving.
ledger = Table(
    "glance_core_version",
    MetaData(),
    Column("owner", String(LONGEST_NAME), primary_key=True),
    Column("release_name", String(8), primary_key=True),
    Column("phase", String(8), primary_key=True),
    Column("revision", String(LONGEST_NAME), primary_key=True),  # empty for the end of the phase
    Column("statements", Integer, nullable=False),  # how many have run
    Column("is_done", Boolean, nullable=False),
    Column("run_by", String(8), nullable=False),  # the release that began it
    mysql_engine="InnoDB",
    mysql_charset="utf8",
)


class Step(NamedTuple):
    """One step of an upgrade: a revision, or the end of a phase if `revision` is None."""

    release: Release
    phase: Phase
    revision: Revision | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return str(self.release), str(self.phase), self.revision.name if self.revision else ""


@dataclass(frozen=True)
class History:
    """One owner's schema, beside its rows in the ledger."""

    schema: Schema
    rows: Mapping[tuple[str, str, str], Row[*tuple[Any, ...]]]

    @property
    def owner(self) -> str:
        return self.schema.name

    @cached_property
    def path(self) -> ReleasePath:
        return ReleasePath.of(self.schema, self._recorded())

    @property
    def target(self) -> Release:
        """The release whose phases this code runs: its own, or else the last before it that is a step."""
        return max((each for each in self.path.releases if each <= self.schema.release), default=self.schema.release)

    def pending(self, *phases: Phase) -> list[Step]:
        return [step for step in self._steps() if step.phase in (phases or Phase) and not self._is_done(step)]

    def data_migrations(self) -> list[DataMigration]:
        """Return the data migrations that apply now: each does from its release's expansion to the next one's."""
        return [
            each
            for each in self.schema.data_migrations
            if self._is_done(Step(each.release, Phase.EXPAND)) and not self._is_superseded(each.release)
        ]

    def can_catch_up(self, release: Release) -> bool:
        """Return whether a later release's phases may run those of this one on their way.

        That is so for a release of `Schema.steps` alone, which may have been named after it was installed.
        """
        parts: list[Revision | DataMigration] = [*self.schema.revisions, *self.schema.data_migrations]
        return not self.path.is_dated and all(part.release != release for part in parts)

    def was_used_before(self) -> bool:
        return any(row.run_by != str(self.schema.release) for row in self.rows.values())

    def version(self) -> str | None:
        """Return the last phase that has ended, such as 2027_1_expand."""
        ended = [key for key, row in self.rows.items() if not row.revision]
        if not ended:
            return None
        release, phase, _ = max(ended, key=lambda key: (Release.parse(key[0]), list(Phase).index(Phase(key[1]))))
        return f"{release.replace('.', '_')}_{phase}"

    def refuse_if_too_new(self) -> None:
        """Raise `ConfigError` if the database is two or more steps ahead, and so may lack what this one needs."""
        newest = max(self._recorded(), default=self.schema.release)
        if newest.is_dated and not self.schema.release.is_dated and newest > self.schema.release:
            raise ConfigError(
                f"the database has release {newest} of {self.owner}, and this is {self.schema.release}; a plugin's "
                "releases must rise, so one that has had dated names keeps them"
            )
        if self.path.is_beyond_one_step(self.schema.release, newest):
            raise ConfigError(
                f"the database is too new: it has release {newest} of {self.owner}, and this is {self.schema.release}, "
                f"which works up to {self.path.after(self.schema.release)}; install a later release"
            )

    def statements_run(self, step: Step) -> int:
        return self.rows[step.key].statements if step.key in self.rows else 0

    def record(self, connection: Connection, step: Step, statements: int, *, is_done: bool) -> None:
        key = dict(zip(ledger.primary_key.columns.keys(), (self.owner, *step.key), strict=True))
        progress = {"statements": statements, "is_done": is_done}
        if not connection.execute(update(ledger).filter_by(**key).values(progress)).rowcount:
            connection.execute(insert(ledger), {**key, **progress, "run_by": str(self.schema.release)})

    def _recorded(self) -> set[Release]:
        return {Release.parse(row.release_name) for row in self.rows.values()}

    def _is_superseded(self, release: Release) -> bool:
        """Return whether a later release has been expanded."""
        later = [release.next()] if self.path.is_dated else [each for each in self.path.releases if each > release]
        return any(self._is_done(Step(each, Phase.EXPAND)) for each in later)

    def _is_done(self, step: Step) -> bool:
        return step.key in self.rows and self.rows[step.key].is_done

    def _steps(self) -> Iterator[Step]:
        for release in (each for each in self.path.releases if each <= self.schema.release):
            for phase in Phase:
                own = (each for each in self.schema.revisions if (each.release, each.phase) == (release, phase))
                yield from (Step(release, phase, revision) for revision in own)
                yield Step(release, phase)


def installed_schemas(context: PluginContext) -> dict[str, Schema]:
    """Return the installed schemas by name, the core's first."""
    schemas = {CORE: revisions.SCHEMA}
    for schema in context.load_all(GROUP):
        if not isinstance(schema, Schema) or schema.name in schemas:
            raise ConfigError(f"each plugin of {GROUP} must return a Schema with a name of its own: {schema!r:.80}")
        schemas[schema.name] = schema
    return schemas


def read_histories(connection: Connection, schemas: Mapping[str, Schema]) -> Sequence[History]:
    """Read each schema's history.

    Raise `ConfigError` for a database that this release can neither serve nor upgrade.
    """
    tables = inspect(connection).get_table_names()
    rows = connection.execute(select(ledger)).all() if ledger.name in tables else []
    version = glance_version(connection)
    # Our table beside some of the baseline's: a first sync was cut short, and can go on.
    is_new = not version and not rows and (baseline.images.name not in tables or ledger.name in tables)
    if not is_new and version != baseline.VERSION:
        raise ConfigError(
            f"the database is at Glance revision {version or 'none'}, not {baseline.VERSION}; "
            "bring it there with the glance-manage of Glance 2024.1 to 2026.2"
        )
    histories = [
        History(schema, {(row.release_name, row.phase, row.revision): row for row in rows if row.owner == owner})
        for owner, schema in schemas.items()
    ]
    for history in histories:
        history.refuse_if_too_new()
    return histories


def glance_version(connection: Connection) -> str:
    if not inspect(connection).has_table(baseline.alembic_version.name):
        return ""
    return ", ".join(sorted(connection.scalars(select(baseline.alembic_version.c.version_num))))
