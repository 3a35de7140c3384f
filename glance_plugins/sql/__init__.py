"""The catalog in SQLite, MariaDB, MySQL or PostgreSQL.

A plugin that keeps rows of its own gets the service's connection pool with `context.shared(Database)`.
"""

from glance_plugins.sql import baseline
from glance_plugins.sql.database import Database
from glance_plugins.sql.expressions import equals, following, ordered
from glance_plugins.sql.failures import DuplicateKey

__all__ = ["Database", "DuplicateKey", "baseline", "equals", "following", "ordered"]
