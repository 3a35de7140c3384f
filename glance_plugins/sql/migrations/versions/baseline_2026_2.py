"""Create the tables of Glance 2026.2, unless Glance has done so."""

from alembic import op
from sqlalchemy import insert

from glance_plugins.sql import baseline, versions

revision = "2026_2_baseline"
down_revision = None
branch_labels = ["expand"]


def upgrade() -> None:
    connection = op.get_bind()
    if versions.glance_revisions(connection):
        return
    # MySQL commits each statement, so any of this may be there from a run that was cut short.
    baseline.metadata.create_all(connection, checkfirst=True)
    for table in baseline.metadata.sorted_tables:
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(insert(baseline.alembic_version), {"version_num": baseline.VERSION})
