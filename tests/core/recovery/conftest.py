import pytest

from tests.support.databases import run_sql
from tests.support.origin import LOOPBACK_ALLOWED


@pytest.fixture
def make_site(make_glance):
    """A service that may fetch from loopback, with `leases()` to list them and `expire()` to have them run out."""

    def make(config=None, **options):
        methods = {"enabled_import_methods": "[glance-direct,web-download,copy-image]"}
        glance = make_glance({"DEFAULT": methods} | LOOPBACK_ALLOWED | (config or {}), **options)
        url = glance.context.conf.database.connection
        glance.leases = lambda: run_sql(url, "SELECT * FROM glance_core_leases WHERE work <> 'job'")
        glance.expire = lambda: run_sql(url, "UPDATE glance_core_leases SET expires_at = 0")
        return glance

    return make
