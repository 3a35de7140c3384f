"""One test for each promise of the upgrade runner port."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from itertools import groupby

import pytest

from glance_core.errors import ConfigError, Conflict
from glance_core.ports import Phase, UpgradeRunner
from glance_core.testing._shared import at_once

OpenRunner = Callable[[], UpgradeRunner]
Contents = Callable[[], object]
MAX_WRITES = 500


def _left(runner: UpgradeRunner) -> list[Phase]:
    return list(runner.state().pending)


def _move(runner: UpgradeRunner, limit: int | None) -> int:
    return sum({each.name: each.moved for each in runner.move_rows(limit)}.values())


class UpgradeRunnerContract:
    """The contract suite for an upgrade runner. Supply these fixtures:

    - `open_runner`: a function that returns one more runner on the test's database. That is a release behind, so that
      each phase has work, and at least three rows wait to be moved;
    - `contents`: a function that returns its tables and rows, in a form that `==` compares;
    - `upgraded`: what `contents()` must return in the end.

    These fixtures are optional, and their tests are skipped without them:

    - `empty_runner`, `foreign_runner`: runners on an empty database, and on one that this release cannot upgrade;
    - `failing_runner`: a runner on an expanded database, in which a row cannot be moved;
    - `crash`: `with crash(n):` makes the nth write to the test's database fail, and all later ones.
    """

    @pytest.fixture
    def empty_runner(self) -> UpgradeRunner:
        pytest.skip("the fixture `empty_runner` is not supplied")

    @pytest.fixture
    def foreign_runner(self) -> UpgradeRunner:
        pytest.skip("the fixture `foreign_runner` is not supplied")

    @pytest.fixture
    def failing_runner(self) -> UpgradeRunner:
        pytest.skip("the fixture `failing_runner` is not supplied")

    @pytest.fixture
    def crash(self) -> Callable[[int], AbstractContextManager[object]]:
        pytest.skip("the fixture `crash` is not supplied")

    def test_state_tells_what_is_left_and_changes_nothing(self, open_runner: OpenRunner, contents: Contents) -> None:
        before, state = contents(), open_runner().state()

        assert state.version is not None
        assert list(state.pending) == [Phase.EXPAND, Phase.MIGRATE, Phase.CONTRACT]
        assert contents() == before

    def test_each_phase_does_its_own_work_and_can_be_repeated(
        self, open_runner: OpenRunner, contents: Contents, upgraded: object
    ) -> None:
        onlooker = open_runner()
        for done, phase in enumerate(Phase, 1):
            open_runner().run(phase)
            after = contents()
            assert _left(onlooker) == list(Phase)[done:]

            open_runner().run(phase)
            assert contents() == after
        assert contents() == upgraded

    @pytest.mark.parametrize("phase", [Phase.MIGRATE, Phase.CONTRACT])
    def test_a_phase_that_may_not_run_yet_changes_nothing(
        self, open_runner: OpenRunner, contents: Contents, phase: Phase
    ) -> None:
        before = contents()

        with pytest.raises(Conflict):
            open_runner().run(phase)
        assert contents() == before

    def test_sync_does_all_that_is_left_and_can_be_repeated(
        self, open_runner: OpenRunner, contents: Contents, upgraded: object
    ) -> None:
        for _ in range(2):
            (runner := open_runner()).sync()
            assert (_left(runner), contents()) == ([], upgraded)

    def test_runners_can_work_at_once(self, open_runner: OpenRunner, contents: Contents, upgraded: object) -> None:
        runners = {number: open_runner() for number in range(2)}
        at_once(lambda number: runners[number].sync() if number in runners else None)

        assert (_left(runners[0]), contents()) == ([], upgraded)

    def test_work_goes_on_after_a_crash_at_any_write(
        self,
        crash: Callable[[int], AbstractContextManager[object]],
        open_runner: OpenRunner,
        contents: Contents,
        upgraded: object,
    ) -> None:
        """Crash and restart until the upgrade is done, allowing one more write after each run that got no further."""
        runner, allowed, crashes = open_runner(), 0, 0
        while _left(runner):
            before, allowed = contents(), allowed + 1
            with suppress(Exception), crash(allowed):
                runner.sync()
            allowed, crashes = allowed if contents() == before else 0, crashes + 1
            assert crashes < MAX_WRITES, "the upgrade does not get past a crash"

        assert crashes > 1, "the fixture `crash` stopped nothing"
        assert contents() == upgraded

    def test_moves_no_more_rows_than_the_limit(
        self, open_runner: OpenRunner, contents: Contents, upgraded: object
    ) -> None:
        (runner := open_runner()).run(Phase.EXPAND)

        assert _move(runner, 2) == 2
        assert Phase.MIGRATE in _left(runner)
        assert _move(runner, None) > 0
        assert _move(runner, None) == 0
        runner.sync()
        assert contents() == upgraded

    def test_reports_as_each_migration_begins_and_goes_on(self, open_runner: OpenRunner) -> None:
        (runner := open_runner()).run(Phase.EXPAND)
        reports = list(runner.move_rows(None))

        assert reports
        for _, of_one in groupby(reports, key=lambda each: each.name):
            first, *later = of_one
            moved = [each.moved for each in (first, *later)]
            assert (moved[0], moved[-1]) == (0, first.found)
            assert moved == sorted(moved)
        assert not any(each.error for each in reports)

    def test_a_migration_stops_at_its_error(self, failing_runner: UpgradeRunner) -> None:
        reports = list(failing_runner.move_rows(None))
        failed = [each for each in reports if each.error]

        assert failed
        for report in failed:
            assert [each for each in reports if each.name == report.name][-1] is report
        assert Phase.MIGRATE in _left(failing_runner)

    def test_an_empty_database_has_no_version_until_it_is_synced(self, empty_runner: UpgradeRunner) -> None:
        assert empty_runner.state().version is None
        assert _left(empty_runner)

        empty_runner.sync()
        assert empty_runner.state().version is not None
        assert not _left(empty_runner)

    def test_refuses_a_database_that_it_cannot_upgrade(self, foreign_runner: UpgradeRunner) -> None:
        calls: list[Callable[[], object]] = [foreign_runner.state, foreign_runner.sync]
        calls += [lambda: foreign_runner.run(Phase.EXPAND), lambda: _move(foreign_runner, None)]
        for call in calls:
            with pytest.raises(ConfigError):
                call()
