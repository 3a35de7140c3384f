"""The `sql` repository plugin."""

from datetime import datetime
from functools import partial

from glance_core import PluginContext
from glance_core.ports import Phase
from glance_plugins.sql.catalog.images.repository import SqlImages
from glance_plugins.sql.catalog.integrity import SqlIntegrity
from glance_plugins.sql.catalog.inventory import SqlInventory
from glance_plugins.sql.catalog.jobs import SqlJobs
from glance_plugins.sql.catalog.leases import SqlLeases
from glance_plugins.sql.catalog.members import SqlMembers
from glance_plugins.sql.catalog.pending_deletes import SqlPendingDeletes
from glance_plugins.sql.catalog.servers import SqlServers
from glance_plugins.sql.catalog.tasks import SqlTasks
from glance_plugins.sql.catalog.transaction import Transactions, Triggers
from glance_plugins.sql.catalog.url_cipher import UrlCipher
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.upgrade.history import installed_schemas, read_histories


class SqlRepository:
    def __init__(self, context: PluginContext) -> None:
        cipher, self._database = context.shared(UrlCipher), context.shared(Database)
        self._schemas = context.shared(installed_schemas)
        transactions, triggers = context.shared(Transactions), Triggers()
        self.attach = triggers.attach
        self.images = SqlImages(self._database, cipher, transactions, triggers)
        self.integrity = SqlIntegrity(self._database)
        self.inventory = SqlInventory(self._database, cipher)
        self.jobs = SqlJobs(self._database)
        self.leases = SqlLeases(self._database, cipher)
        self.members = SqlMembers(self._database)
        self.pending = SqlPendingDeletes(self._database, cipher, transactions, triggers)
        self.servers = SqlServers(self._database, {name: each.release for name, each in self._schemas.items()})
        self.tasks = SqlTasks(self._database)

    def now(self) -> datetime:
        return self._database.now()

    def missing_schemas(self) -> list[str]:
        self._database.wait_until_reachable()
        try:
            histories = self._database.read(partial(read_histories, schemas=self._schemas))
        finally:
            self.disconnect()
        return [f"{each.owner} {each.schema.release}" for each in histories if each.pending(Phase.EXPAND)]

    def disconnect(self) -> None:
        self._database.close()
