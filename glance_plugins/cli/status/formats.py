"""Finding stored images whose like `strict` will refuse, or an import will unpack. Glance does neither by default."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import false, select

from glance_core import PluginContext
from glance_plugins.archives import signatures
from glance_plugins.sql import Database
from glance_plugins.sql.baseline import images, tasks

MAX_IMAGES = 200
_NEWEST_RAW = (
    select(images.c.id, images.c.id.in_(select(tasks.c.image_id).where(tasks.c.type == "api_image_import")))
    .where(images.c.deleted == false(), images.c.disk_format == "raw", images.c.container_format == "bare")
    .order_by(images.c.created_at.desc())
    .limit(MAX_IMAGES)
)


class Affected(NamedTuple):
    refused: set[str]
    unpacked: set[str]


def affected_images(context: PluginContext, files: Iterator[tuple[str, Path]]) -> Affected:
    """Judge the newest raw images by the start of their `files`. An option that the site has set is its own choice."""
    found = Affected(set(), set())
    refuses = not context.is_set("strict", "image_format")
    unpacks = not context.is_set("image_import_plugins", "image_import_opts")
    rows = context.shared(Database).read(lambda connection: connection.execute(_NEWEST_RAW).all())
    was_imported = {image_id: bool(has_task) for image_id, has_task in rows}
    for image_id, path in files if refuses or unpacks else ():
        if image_id not in was_imported or signatures.is_boot_file(head := _head(path)):
            continue
        if unpacks and was_imported[image_id] and signatures.packing(head):
            found.unpacked.add(image_id)
        elif refuses and _is_no_raw_disk(head):
            found.refused.add(image_id)
    return found


def _head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(signatures.HEAD_SIZE)
    return b""


def _is_no_raw_disk(head: bytes) -> bool:
    if head.startswith(b"\x55\xaa", 510):  # also a hybrid ISO
        return False
    others = (signatures.packing, signatures.foreign_packing, signatures.foreign_disk, signatures.document)
    return signatures.disk_format(head) not in (None, "raw") or any(describe(head) for describe in others)
