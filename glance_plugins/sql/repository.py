"""The `sql` repository plugin."""

from datetime import datetime

from sqlalchemy import Connection, inspect

from glance_core import PluginContext
from glance_plugins.sql import baseline, versions
from glance_plugins.sql.database import Database
from glance_plugins.sql.images import SqlImages
from glance_plugins.sql.inventory import SqlInventory
from glance_plugins.sql.leases import SqlLeases, leases
from glance_plugins.sql.members import SqlMembers
from glance_plugins.sql.pending import SqlPendingDeletes
from glance_plugins.sql.tasks import SqlTasks


class SqlRepository:
    def __init__(self, context: PluginContext) -> None:
        self._database = context.shared(Database)
        self.images = SqlImages(self._database)
        self.inventory = SqlInventory(self._database)
        self.leases = SqlLeases(self._database)
        self.members = SqlMembers(self._database)
        self.pending = SqlPendingDeletes(self._database)
        self.tasks = SqlTasks(self._database)

    def now(self) -> datetime:
        return self._database.now()

    def is_ready(self) -> bool:
        self._database.wait_until_reachable()
        try:
            return self._database.read(_has_schema)
        finally:
            self.disconnect()

    def disconnect(self) -> None:
        self._database.close()


def _has_schema(connection: Connection) -> bool:
    return versions.glance_revisions(connection) == {baseline.VERSION} and inspect(connection).has_table(leases.name)
