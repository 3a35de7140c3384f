import pytest

from glance_plugins.cli import manage as manage_command
from glance_plugins.metadefs import transfer
from glance_plugins.metadefs.storage import MetadefStorage
from glance_plugins.wsgi import make_app
from tests.support.client import ADMIN, Client
from tests.support.config import open_glance


class Site:
    """A service that a module's tests share, since making its schema takes longer than they do."""

    def __init__(self, folder, database=None):
        self.etc = folder / "etc"
        self.glance = open_glance(folder, database=database)
        self.admin = Client(make_app(self.glance), ADMIN)
        self.storage = self.glance.context.shared(MetadefStorage)
        self.ignores_case = (database or "").startswith("mysql")

    def manage(self, *arguments):
        return manage_command.main(["--config-dir", str(self.etc), "db", *map(str, arguments)])

    def emptied(self):
        transfer.unload(self.storage)
        return self


@pytest.fixture(scope="module")
def sqlite_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    with site.glance:
        yield site


@pytest.fixture(scope="module")
def each_site(tmp_path_factory, new_database):
    site = Site(tmp_path_factory.mktemp("site"), new_database())
    with site.glance:
        yield site


@pytest.fixture
def site(sqlite_site):
    return sqlite_site.emptied()


@pytest.fixture
def admin(site):
    return site.admin


@pytest.fixture
def any_site(each_site):
    """An empty catalog on each kind of database."""
    return each_site.emptied()
