"""The `glance_core.upgrade_runners` port: bringing the database to this release's schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol


class Phase(StrEnum):
    EXPAND = "expand"
    MIGRATE = "migrate"
    CONTRACT = "contract"


@dataclass(frozen=True, kw_only=True)
class SchemaState:
    """`version` is None for an empty database. `pending` has the phases with work left, in order."""

    version: str | None
    pending: Sequence[Phase]


class UpgradeRunner(Protocol):
    def state(self) -> SchemaState:
        """Change nothing. Raise `ConfigError` for a database that this release cannot upgrade."""

    def run(self, phase: Phase, /) -> None:
        """Do what is left of the phase. Safe to repeat, also after a crash."""
