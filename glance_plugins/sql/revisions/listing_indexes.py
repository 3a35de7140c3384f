"""Indexes that give a page of images in order, however many there are."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(op: "Operations") -> None:
    for lead in ("visibility", "owner"):
        op.create_index(f"ix_glance_core_images_{lead}", "images", [lead, "deleted", "os_hidden", "created_at", "id"])
