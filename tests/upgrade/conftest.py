import pytest

from tests.support import databases

pytest.register_assert_rewrite("tests.upgrade.traffic")


@pytest.fixture(params=databases.SERVER_KINDS)
def server_url(request):
    """An empty database on each server."""
    return request.getfixturevalue(request.param).new_database()


@pytest.fixture(params=databases.KINDS)
def any_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/glance.sqlite"
    return request.getfixturevalue(request.param).new_database()
