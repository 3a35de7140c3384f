"""Add the table of leases. It holds only work in flight, so it stays small and needs no index."""

from alembic import op
from sqlalchemy import Column, Double, String, Text

revision = "2027_1_expand01"
down_revision = "2026_2_baseline"


def upgrade() -> None:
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
        if_not_exists=True,  # MySQL commits it apart from the version's row
    )
