"""The types in which the core and each plugin describe the history of their tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, Select, Table

from glance_core import Release
from glance_core.errors import Invalid
from glance_core.ports import Phase

if TYPE_CHECKING:
    from alembic.operations import Operations

LONGEST_NAME = 64


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A change of tables, in the expand or the contract phase of a release.

    `upgrade` is given alembic's `op`, offline: it says what to do, and cannot read the database. A contraction
    states in `last_used` the last release whose servers touch what it drops.
    """

    name: str
    release: Release
    phase: Phase
    upgrade: "Callable[[Operations], object]"
    last_used: Release | None = None

    def __post_init__(self) -> None:
        if self.phase not in (Phase.EXPAND, Phase.CONTRACT):
            raise ValueError(f"revision {self.name} must expand or contract; rows are moved by a DataMigration")
        _check_name(self.name)


@dataclass(frozen=True, kw_only=True)
class DataMigration:
    """A change of existing rows to the form in which a release keeps them.

    `rows` selects those still in the old form from one table, with its primary key first. `move` is given a
    chunk of them, locked, and must change them so that `rows` no longer finds them.
    """

    name: str
    release: Release
    rows: Select[*tuple[Any, ...]]
    move: Callable[[Connection, Sequence[Row[*tuple[Any, ...]]]], object]


@dataclass(frozen=True, kw_only=True)
class Schema:
    """A set of tables and their history, as a `glance_core.migrations` plugin returns it.

    The database knows it by `name`, for good. `release` is the plugin's own, and `tables` are as its code uses
    them. Revisions run in the order of release and phase, and then as listed.

    With version numbers such as 1.2, only a release that has a revision or a data migration is a step of an upgrade.
    `steps` names further ones, such as the first release that no longer touches a column.
    """

    name: str
    release: Release
    tables: Sequence[Table]
    revisions: Sequence[Revision]
    data_migrations: Sequence[DataMigration] = ()
    steps: Sequence[Release] = ()

    def __post_init__(self) -> None:
        _check_name(self.name)
        parts: list[Revision | DataMigration] = [*self.revisions, *self.data_migrations]
        _check_release(self.name, self.release, self.release)
        for part in parts:
            _check_release(part.name, part.release, self.release)
        for step in self.steps:
            _check_release("each of steps", step, self.release)
        names = [(each.release, each.phase, each.name) for each in self.revisions]
        if len(set(names)) < len(names):
            raise ValueError("two revisions of one release and phase have the same name")


def _check_release(of: str, release: object, latest: Release) -> None:
    if not isinstance(release, Release) or release > latest:
        raise ValueError(f"the release of {of} must be a Release, and no later than {latest}")
    try:
        Release.parse(str(release))  # as it will be read from the database
    except Invalid as error:
        raise ValueError(f"the release of {of}: {error}") from None


def _check_name(name: str) -> None:
    if len(name) > LONGEST_NAME or not re.fullmatch(r"[a-z0-9_.-]+( [a-z0-9_.-]+)*", name):
        raise ValueError(f"{name!r} must be 1 to {LONGEST_NAME} lower-case letters, digits, spaces, or _ . -")
