"""The tables of leases and of running servers. They hold only what is in flight, so they need no index."""

from typing import TYPE_CHECKING

from sqlalchemy import Column, Double, String, Text

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(op: "Operations") -> None:
    op.create_table(
        "glance_core_leases",
        Column("id", String(36), primary_key=True),
        Column("holder", String(32), nullable=False),
        Column("work", String(30), nullable=False),
        Column("image_id", String(36)),
        Column("expires_at", Double, nullable=False),
        Column("details", Text, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8",
    )
    op.create_table(
        "glance_core_servers",
        Column("id", String(32), primary_key=True),
        Column("owner", String(64), primary_key=True),
        Column("release_name", String(8), nullable=False),
        Column("host", String(255), nullable=False),
        Column("expires_at", Double, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8",
    )
