"""The file store that writes the core's staging folder."""

from collections.abc import Callable
from pathlib import Path

from glance_core import PluginContext
from glance_core.ports import WritableStore
from glance_plugins.stores.file.options import Options
from glance_plugins.stores.file.store import FileStore


def factory(context: PluginContext) -> Callable[[Path], WritableStore]:
    return lambda folder: FileStore(context, Options.of_staging(folder))
