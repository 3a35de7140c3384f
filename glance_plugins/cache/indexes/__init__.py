"""One index for each value of `image_cache_driver`."""

import socket
from types import SimpleNamespace

from glance_core import PluginContext
from glance_plugins.cache.folder import CacheFolder
from glance_plugins.cache.indexes.central import CentralIndex
from glance_plugins.cache.indexes.protocol import Index, IndexEntry
from glance_plugins.cache.indexes.sqlite import SqliteIndex
from glance_plugins.cache.indexes.xattr import XattrIndex, has_xattrs
from glance_plugins.sql import Database

__all__ = ["CentralIndex", "Index", "IndexEntry", "open_index"]

_LONGEST_NODE_URL = 255


def open_index(context: PluginContext, options: SimpleNamespace, folder: CacheFolder) -> Index:
    driver = options.image_cache_driver.lower()
    if driver == "centralized_db":
        node = context.settings.worker_self_reference_url or socket.gethostname()
        if len(node) > _LONGEST_NODE_URL:
            raise context.bad_option("worker_self_reference_url", f"is longer than {_LONGEST_NODE_URL} characters")
        return CentralIndex(context.shared(Database), node)
    if driver == "xattr" and has_xattrs(folder.incomplete.folder):
        return XattrIndex(folder.cached)
    return SqliteIndex(folder.root / options.image_cache_sqlite_db)
