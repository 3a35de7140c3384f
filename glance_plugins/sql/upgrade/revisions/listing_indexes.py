"""Indexes that give a page of images in order, however many there are."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(op: "Operations") -> None:
    # With the status in them, an index scan reads no row that it does not return.
    in_order = ["deleted", "os_hidden", "created_at", "id", "status"]
    op.create_index("ix_glance_core_images_listed", "images", in_order)
    op.create_index("ix_glance_core_images_visibility", "images", ["visibility", *in_order])
    op.create_index("ix_glance_core_images_owner", "images", ["owner", *in_order])
    op.create_index("ix_glance_core_images_name", "images", ["name"])
    op.create_index("ix_glance_core_members_member", "image_members", ["member", "image_id", "deleted", "status"])
