"""Which schema a database has. Cheap enough for every start: it does not import alembic."""

from sqlalchemy import Connection, column, inspect, select, table

from glance_plugins.sql import baseline

# Our revisions have a version table of their own, so that Glance sees its row unchanged and can keep serving.
OWN_TABLE = "glance_core_version"


def revisions(connection: Connection, table_name: str) -> set[str]:
    if not inspect(connection).has_table(table_name):
        return set()
    return set(connection.scalars(select(column("version_num")).select_from(table(table_name))))


def glance_revisions(connection: Connection) -> set[str]:
    return revisions(connection, baseline.alembic_version.name)
