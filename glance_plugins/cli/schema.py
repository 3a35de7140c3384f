"""`glance-manage db sync` and `db version`."""

from argparse import Namespace

from glance_core import PluginContext
from glance_core.ports.commands import Command
from glance_core.runtime.upgrades import sync_database, upgrade_runner


def sync(context: PluginContext, arguments: Namespace) -> None:
    print(f"The database is up to date, at {sync_database(context)}.")


def version(context: PluginContext, arguments: Namespace) -> None:
    print(upgrade_runner(context).state().version or "The database is empty.")


COMMANDS = [
    Command(words="db sync", help="create the schema, or bring it up to date", run=sync),
    Command(words="db version", help="print the schema's revision", run=version),
]
