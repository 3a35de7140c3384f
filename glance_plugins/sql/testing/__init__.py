"""A test against unsafe migrations, for any package that has revisions. It needs the extra `testing`."""

from glance_plugins.sql.testing.sql_checks import unsafe_changes
from glance_plugins.sql.upgrade.schemas import Schema

__all__ = ["MigrationGate"]


class MigrationGate:
    """Tests that no revision of a schema breaks a running server. It opens no database.

    Subclass it under a name that starts with `Test`, and give it a fixture `schema`.
    """

    def test_no_revision_breaks_a_running_server(self, schema: Schema) -> None:
        if problems := unsafe_changes(schema):
            raise AssertionError("\n".join(["unsafe revisions:", *problems]))
