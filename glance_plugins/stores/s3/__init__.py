"""The `s3` store: one object per image, named by its id, in one bucket, as Glance keeps them."""

from glance_plugins.stores.s3.options import OPTS
from glance_plugins.stores.s3.store import S3Store

__all__ = ["OPTS", "S3Store"]
