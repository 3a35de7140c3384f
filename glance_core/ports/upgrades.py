"""The `glance_core.upgrade_runners` port: bringing the database to this release's schema."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol


class Phase(StrEnum):
    EXPAND = "expand"
    MIGRATE = "migrate"
    CONTRACT = "contract"


@dataclass(frozen=True, kw_only=True)
class SchemaState:
    """A database's schema. `version` is None if it is empty, and `pending` has the phases with work left, in order."""

    version: str | None
    pending: Sequence[Phase]
    plugin_versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RowProgress:
    """How far one data migration has come. It stops at an `error`."""

    name: str
    found: int
    moved: int
    error: str | None = None


class UpgradeRunner(Protocol):
    """The keeper of the schema. Each method raises `ConfigError` for a database that this release cannot upgrade.

    All work is safe to repeat, also after a crash, and while another runner does the same.
    """

    def state(self) -> SchemaState:
        """Read the schema's state, and change nothing."""

    def run(self, phase: Phase, /) -> None:
        """Do what is left of the phase. Raise `Conflict`, and change nothing, if it may not run yet."""

    def sync(self) -> None:
        """Run every phase that is left, of however many releases."""

    def move_rows(self, limit: int | None, /) -> Iterator[RowProgress]:
        """Move at most `limit` rows to their new form. Report as each data migration begins, and after each chunk."""
