"""The `alembic` upgrade runner."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_core.ports import Phase, SchemaState
from glance_plugins.sql import baseline, versions
from glance_plugins.sql.database import Database

_MIGRATIONS = Path(__file__).with_name("migrations")
_ALEMBIC = threading.Lock()  # its `op` and `context` are global to the process


class AlembicRunner:
    """Each phase is an alembic branch, under the phase's name. A phase with no revisions has no work."""

    def __init__(self, context: PluginContext) -> None:
        self._database = context.shared(Database)
        self._database.wait_until_reachable()
        scripts = ScriptDirectory(_MIGRATIONS)
        self._known = {script.revision for script in scripts.walk_revisions()}
        self._heads = {
            Phase(label): head.revision for head in scripts.get_revisions("heads") for label in head.branch_labels
        }

    def state(self) -> SchemaState:
        glance, own = self._database.read(self._revisions)
        pending = [phase for phase in Phase if phase in self._heads and self._heads[phase] not in own]
        return SchemaState(version=", ".join(sorted(own or glance)) or None, pending=pending)

    def run(self, phase: Phase, /) -> None:
        def upgrade(connection: Connection) -> None:
            if not connection.in_transaction():
                connection.begin()  # or alembic would commit after each revision, and so give up SQLite's lock
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, self._heads[phase])

        if phase in self.state().pending:
            with _ALEMBIC:
                self._database.write(upgrade)

    def _revisions(self, connection: Connection) -> tuple[set[str], set[str]]:
        glance, own = (
            versions.glance_revisions(connection),
            versions.revisions(connection, versions.OWN_TABLE),
        )
        tables = inspect(connection).get_table_names()
        # Our table alone beside some of the baseline's: a first sync was cut short, and can go on.
        is_new = not glance and not own and (baseline.images.name not in tables or versions.OWN_TABLE in tables)
        if not is_new and glance != {baseline.VERSION}:
            raise ConfigError(
                f"the database is at Glance revision {', '.join(sorted(glance)) or 'none'}, not {baseline.VERSION}; "
                "bring it there with the glance-manage of Glance 2024.1 to 2026.2"
            )
        if unknown := own - self._known:
            raise ConfigError(f"the database is at revision {', '.join(sorted(unknown))}, of a later release")
        return glance, own
