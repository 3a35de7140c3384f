"""The `file` store: one file per image, named by its id, as Glance keeps them."""

from glance_plugins.stores.file.store import FileStore

__all__ = ["FileStore"]
