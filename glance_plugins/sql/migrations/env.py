"""Alembic runs this file for each upgrade, inside the runner's transaction."""

from alembic import context

from glance_plugins.sql.versions import OWN_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=OWN_TABLE)
context.run_migrations()
