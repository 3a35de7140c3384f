"""The unsafe-migration gate, for the tests of whoever brings revisions. It needs the extra `testing`."""

from glance_plugins.sql.testing.sql_checks import unsafe_changes
from glance_plugins.sql.upgrade.schemas import Schema

__all__ = ["MigrationGate"]


class MigrationGate:
    """Subclass it under a name that starts with `Test`, and give it a fixture `schema`. It opens no database."""

    def test_no_revision_breaks_a_running_server(self, schema: Schema) -> None:
        if problems := unsafe_changes(schema):
            raise AssertionError("\n".join(["unsafe revisions:", *problems]))
