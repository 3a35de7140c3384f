"""The plugin's tables, and their history. They have no foreign keys, so that Glance can go on purging images."""

from typing import TYPE_CHECKING, Any

from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, String, Table, Text

from glance_core import PluginContext, Release
from glance_core.ports import Phase
from glance_plugins.sql import Revision, Schema

if TYPE_CHECKING:
    from alembic.operations import Operations


def _first_columns() -> dict[str, list[Column[Any]]]:
    """Return the columns of the first revision, which never change. Times are in seconds since 1970."""
    return {
        "glance_core_families": [
            Column("id", String(64), primary_key=True),  # a hash, since MySQL takes some names for one another
            Column("owner", String(255), nullable=False),
            Column("name", String(255), nullable=False),
            Column("current_id", String(36)),
            Column("visibility", String(16)),
            Column("due_at", Double),
            Column("turn", BigInteger, nullable=False),  # Galera's other nodes learn only of a row that changes
            Column("details", Text().with_variant(Text(1 << 22), "mysql", "mariadb"), nullable=False),
        ],
        "glance_core_family_builds": [
            Column("family_id", String(64), primary_key=True),
            Column("image_id", String(36), primary_key=True),
            Column("state", String(16)),  # NULL once the image has left
            Column("number", Integer),
            Column("last_turn", Integer),
            Column("idle_since", Double),
            Column("digest", String(140)),
            Column("version", String(255)),
            Column("source_key", String(64)),
        ],
        "glance_core_family_history": [
            Column("family_id", String(64), primary_key=True),
            Column("id", BigInteger, primary_key=True, autoincrement=False),
            Column("details", Text, nullable=False),
        ],
    }


families, builds, history = (Table(name, MetaData(), *columns) for name, columns in _first_columns().items())


def _create(op: "Operations") -> None:
    for name, columns in _first_columns().items():
        # MySQL compares a binary collation with any other. Glance's tables may not have the server's present default.
        op.create_table(name, *columns, mysql_engine="InnoDB", mysql_charset="utf8", mysql_collate="utf8_bin")
    op.create_index("ix_glance_core_families_name", families.name, ["name", "id"])
    op.create_index("ix_glance_core_families_due", families.name, ["due_at"])


def schema(context: PluginContext) -> Schema:
    return Schema(
        name="glance-core.families",
        release=Release.current(),
        tables=[families, builds, history],
        revisions=[Revision(name="tables", release=Release(2027, 1), phase=Phase.EXPAND, upgrade=_create)],
    )
