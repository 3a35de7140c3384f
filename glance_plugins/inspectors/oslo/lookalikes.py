"""Files that are taken for a disk by mistake: what each is, and what to do about it."""

from typing import NamedTuple

from glance_core.ports import Inspect
from glance_plugins.archives import signatures

BOOT_FORMATS = ("aki", "ari")
ARCHIVE_CONTAINERS = ("compressed", "ova", "ovf", "docker")


class Lookalike(NamedTuple):
    what: str
    remedy: str


def find(head: bytes, request: Inspect) -> Lookalike | None:
    """Return what the data is, if it cannot be used under the declared formats."""
    if document := signatures.document(head):
        is_descriptor = request.container_format == "ovf" and b"Envelope" in head
        return None if is_descriptor else Lookalike(document, "check the address or the file that it came from")
    if head.startswith(signatures.PLOOP) and request.disk_format != "ploop":
        return Lookalike("ploop", give("ploop"))
    if foreign := signatures.foreign_disk(head):
        return Lookalike(foreign, "convert it to qcow2 or raw")
    if request.container_format in ARCHIVE_CONTAINERS or signatures.is_boot_file(head):
        return None
    packing, foreign = signatures.packing(head), signatures.foreign_packing(head)
    if request.disk_format in BOOT_FORMATS or request.container_format in BOOT_FORMATS:
        # A ramdisk may also be a compressed file system.
        is_archive = packing and ("tar" in packing or packing.endswith(" zip"))
        return Lookalike(packing, "unpack it, and give the kernel or the ramdisk") if packing and is_archive else None
    if packing:
        remedy = "unpack it, import it where imports unpack (glance-direct, web-download), "
        return Lookalike(packing, remedy + "or set container_format to compressed")
    return Lookalike(foreign, "unpack it, or set container_format to compressed") if foreign else None


def find_by_end(tail: bytes, request: Inspect) -> Lookalike | None:
    """Return what data with no telling start is, if its end shows that it is no disk."""
    if request.container_format != "bare" or request.disk_format != "raw":
        return None
    if tail[-512:].startswith(b"koly\0\0\0\x04"):
        return Lookalike("an Apple disk image (dmg)", "convert it to qcow2 or raw")
    if tail[-22:].startswith(b"PK\x05\x06") and tail.endswith(b"\0\0"):
        return Lookalike("a self-extracting zip archive, or the last part of a split one", "unpack it")
    return None


def give(disk_format: str) -> str:
    return f"create the image with --disk-format {disk_format}"
