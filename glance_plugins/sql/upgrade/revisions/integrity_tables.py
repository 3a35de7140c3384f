"""The tables of fast digests and of damaged copies, and the rows that quotas lock.

They have no foreign keys, so that Glance can go on purging images.
"""

from typing import TYPE_CHECKING

from sqlalchemy import BigInteger, Column, Double, Integer, String

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(op: "Operations") -> None:
    op.create_table(
        "glance_core_digests",
        Column("image_id", String(36), primary_key=True),
        Column("source", String(200)),
        Column("digest", String(32)),
        Column("scrubbed_at", Double),
        Column("broken_off_at", Double),
        mysql_engine="InnoDB",
        mysql_charset="utf8",
        mysql_collate="utf8_bin",  # it compares with whichever collation Glance's tables have
    )
    op.create_table(
        "glance_core_damage",
        Column("image_id", String(36), primary_key=True),
        Column("copy_key", String(64), primary_key=True),
        Column("store", String(255)),
        Column("kind", String(30), nullable=False),
        Column("tries", Integer, nullable=False),
        Column("next_try_at", Double, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8",
    )
    op.create_table(
        "glance_core_quota_locks",
        Column("project_id", String(255), primary_key=True),
        Column("turn", BigInteger, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8",
    )
