"""The store of each image location, in a column with an index."""

from typing import TYPE_CHECKING

from sqlalchemy import Column, String, Text

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(op: "Operations") -> None:
    store_id = String(255).with_variant(String(255, collation="utf8_bin"), "mysql")
    op.add_column("image_locations", Column("store", store_id))
    op.add_column("image_locations", Column("store_source", Text))
    op.create_index("ix_glance_core_locations_store", "image_locations", ["store", "id"])
