import copy
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

import pytest

from glance_core.errors import ConfigError, Conflict
from glance_core.ports import Phase, RowProgress, SchemaState
from glance_core.testing import UpgradeRunnerContract


@dataclass
class Database:
    version: str | None = "1"
    columns: list = field(default_factory=lambda: ["old"])
    rows: list = field(default_factory=lambda: [1, 2, 3])
    writes_left: float = field(default=float("inf"), compare=False)


class ListRunner:
    """Its next release has the column `new` in place of `old`, and rows that are negative."""

    lock = threading.RLock()

    def __init__(self, flaw, database):
        self.flaw, self.database = flaw, database
        self.at_start = self.left()

    def write(self):
        self.database.writes_left -= 1
        if self.database.writes_left <= 0:
            raise OSError

    def left(self):
        columns, rows = self.database.columns, self.database.rows
        work = ["new" not in columns, any(row >= 0 for row in rows), "old" in columns]
        return [phase for phase, is_left in zip(Phase, work, strict=True) if is_left]

    def state(self):
        if self.database.version == "foreign" and self.flaw != "takes any database":
            raise ConfigError("It is foreign.")
        if self.flaw == "stamps as it looks":
            self.database.version = "2"
        version = self.database.version or ("" if self.flaw == "empty text for no version" else None)
        return SchemaState(version=version, pending=self.left())

    def run(self, phase):
        with self.lock:
            self.state()
            left = self.at_start if self.flaw == "decides before its turn" else self.left()
            if phase not in left and self.flaw != "repeats its work":
                return
            if (
                phase in left
                and phase is not left[0]
                and self.flaw not in ("runs any phase", "decides before its turn")
            ):
                raise Conflict("Not yet.")
            self.write()
            if phase is Phase.EXPAND:
                self.database.columns, self.database.version = [*self.database.columns, "new"], "2"
            elif phase is Phase.MIGRATE:
                list(self.move_rows(None))
            else:
                self.database.columns.remove("old")

    def sync(self):
        for phase in list(Phase)[: 2 if self.flaw == "never contracts" else 3]:
            self.run(phase)

    def move_rows(self, limit):
        self.state()
        rows = self.database.rows
        found = [index for index, row in enumerate(rows) if row >= 0]
        if self.flaw != "begins in silence":
            yield RowProgress(name="negate", found=len(found), moved=0)
        for moved, index in enumerate(found[: None if self.flaw == "ignores the limit" else limit], 1):
            if (row := rows[index]) == 0:
                yield RowProgress(name="negate", found=len(found), moved=moved - 1, error="It is zero.")
                if self.flaw != "goes on after an error":
                    return
            if self.flaw == "deletes and then inserts":
                rows[index] = -99
            self.write()
            rows[index] = -row
            yield RowProgress(name="negate", found=len(found), moved=moved)


class TestRunner(UpgradeRunnerContract):
    FLAWS: ClassVar = {
        "test_state_tells_what_is_left_and_changes_nothing": ["stamps as it looks"],
        "test_each_phase_does_its_own_work_and_can_be_repeated": ["repeats its work"],
        "test_a_phase_that_may_not_run_yet_changes_nothing": ["runs any phase"],
        "test_sync_does_all_that_is_left_and_can_be_repeated": ["never contracts"],
        "test_runners_can_work_at_once": ["decides before its turn"],
        "test_work_goes_on_after_a_crash_at_any_write": ["deletes and then inserts"],
        "test_moves_no_more_rows_than_the_limit": ["ignores the limit"],
        "test_reports_as_each_migration_begins_and_goes_on": ["begins in silence"],
        "test_a_migration_stops_at_its_error": ["goes on after an error"],
        "test_an_empty_database_has_no_version_until_it_is_synced": ["empty text for no version"],
        "test_refuses_a_database_that_it_cannot_upgrade": ["takes any database"],
    }

    @pytest.fixture
    def database(self):
        return Database()

    @pytest.fixture
    def open_runner(self, flaw, database):
        return lambda: ListRunner(flaw, database)

    @pytest.fixture
    def contents(self, database):
        return lambda: copy.deepcopy(database)

    @pytest.fixture
    def upgraded(self):
        return Database("2", ["new"], [-1, -2, -3])

    @pytest.fixture
    def empty_runner(self, flaw):
        return ListRunner(flaw, Database(None))

    @pytest.fixture
    def foreign_runner(self, flaw):
        return ListRunner(flaw, Database("foreign"))

    @pytest.fixture
    def failing_runner(self, flaw):
        return ListRunner(flaw, Database("2", ["old", "new"], [1, 0, 3]))

    @pytest.fixture
    def crash(self, database):
        @contextmanager
        def crash(number):
            database.writes_left = number
            try:
                yield
            finally:
                database.writes_left = float("inf")

        return crash
