import pytest

from tests.core.recovery.torture import torture

pytestmark = pytest.mark.slow


def test_a_short_torture_run_ends_clean(tmp_path, postgresql):
    count = torture(tmp_path, postgresql, kills=9, seed=1)

    assert count["images audited"] > 0
