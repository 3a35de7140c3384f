"""VHDX, as laid out in Microsoft's MS-VHDX."""

import struct
from typing import Any
from uuid import UUID

from oslo_utils.imageutils.format_inspector import VHDXInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

METADATA_REGION = UUID(VHDXInspector.METAREGION).bytes_le
BLOCK_TABLE_REGION = UUID("2dc27766-f623-4200-9d64-115e9bfd4a08").bytes_le
VIRTUAL_DISK_SIZE = UUID(VHDXInspector.VIRTUAL_DISK_SIZE).bytes_le
FILE_PARAMETERS = UUID("caa16737-fa36-4d43-b3b6-33f0aa44e76b").bytes_le
PARENT_LOCATOR = UUID("a8d35f2d-b30b-454d-abf7-d3d84834ab0c").bytes_le
HAS_PARENT = 1 << 1

TABLE_SIZE = 64 << 10
ENTRY_SIZE = 32
REGION_TABLE_OFFSETS = (3 * TABLE_SIZE, 4 * TABLE_SIZE)
HEADERS_SIZE = 5 * TABLE_SIZE


def locate_metadata(head: bytes) -> int | None:
    """Return the offset of the metadata region, which becomes the sample's window."""
    return min(_metadata_offsets(head), default=None)


def read(sample: Sample) -> Disk | None:
    if not _is_vhdx(sample.head):
        return None
    if len(_metadata_offsets(sample.head)) > 1:
        return Disk("vhdx", hazard="has more than one metadata region, so a parent file cannot be ruled out")
    items = metadata_items(sample.window)
    parameters, size = items.get(FILE_PARAMETERS, b""), items.get(VIRTUAL_DISK_SIZE, b"")
    if PARENT_LOCATOR in items or int.from_bytes(parameters[4:], "little") & HAS_PARENT:
        return Disk("vhdx", hazard="is a differencing disk, which needs its parent file")
    if len(parameters) < 8 or len(size) < 8:
        return Disk("vhdx", damage="is truncated or damaged: its metadata cannot be read")
    return Disk("vhdx", int.from_bytes(size, "little"))


def _is_vhdx(head: bytes) -> bool:
    return stock.recognise(VHDXInspector, head[:SECTOR]) is not None


def _metadata_offsets(head: bytes) -> set[int]:
    return {offset for guid, offset, _ in regions(head) if guid == METADATA_REGION}


def regions(head: bytes) -> list[tuple[bytes, int, int]]:
    """Return the GUID, offset and size of each entry of both region tables."""
    tables = [head[start : start + TABLE_SIZE] for start in REGION_TABLE_OFFSETS if _is_vhdx(head)]
    return [
        entry
        for table in tables
        if table.startswith(b"regi")
        for entry in _entries(table[16:], count=table[8:12], layout="<16sQI4x")
    ]


def metadata_items(region: bytes) -> dict[bytes, bytes]:
    """Return the first eight bytes of each item, by its GUID."""
    if not region.startswith(b"metadata"):
        return {}
    entries = _entries(region[ENTRY_SIZE:TABLE_SIZE], count=region[10:12], layout="<16sI12x")
    return {guid: region[offset : offset + 8] for guid, offset in entries}


def _entries(data: bytes, *, count: bytes, layout: str) -> list[tuple[Any, ...]]:
    present = min(int.from_bytes(count, "little"), len(data) // ENTRY_SIZE)
    return list(struct.iter_unpack(layout, data[: present * ENTRY_SIZE]))
