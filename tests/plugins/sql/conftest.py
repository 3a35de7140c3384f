from contextlib import closing

import pytest
from sqlalchemy import delete

from glance_core import PluginContext
from glance_core.runtime.assembly import open_repository
from glance_plugins.sql import Database, baseline
from tests.support.config import sync, write_config
from tests.support.databases import SERVER_KINDS


@pytest.fixture(scope="module")
def url(new_database):
    return new_database()


@pytest.fixture(scope="module")
def etc(url, tmp_path_factory):
    """The config of the module's database, which has been synced."""
    etc = write_config(tmp_path_factory.mktemp("service"), database=url)
    sync(etc)
    return etc


@pytest.fixture(scope="module")
def context(etc):
    with closing(PluginContext.from_config(etc)) as context:
        yield context


@pytest.fixture
def database(context):
    """The module's database, emptied."""
    tables = [table for table in reversed(baseline.metadata.sorted_tables) if table is not baseline.alembic_version]
    database = context.shared(Database)
    database.write(lambda connection: [connection.execute(delete(table)) for table in tables])
    return database


@pytest.fixture
def repository(context, database):
    return context.shared(open_repository)


@pytest.fixture
def is_mysql(url):
    return url.startswith("mysql")


@pytest.fixture(params=SERVER_KINDS)
def server(request):
    return request.getfixturevalue(request.param)
