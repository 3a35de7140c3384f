"""qcow2, as laid out in QEMU's docs/interop/qcow2."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import QcowInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import iso
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

DATA_FILE_EXTENSION = 0x44415441
V2_HEADER_LENGTH = 72
CLUSTER_BITS = range(9, 22)
OFFSET_MASK = (1 << 56) - SECTOR
COMPRESSED = 1 << 62


class Header(NamedTuple):
    version: int
    cluster_bits: int
    l1_entries: int
    l1_offset: int
    snapshots: int
    length: int


class Qcow2Inspector(QcowInspector):
    # One more than oslo.utils knows: bit 4 is extended L2 entries.
    I_FEATURES_MAX_BIT = 5


def read(sample: Sample) -> Disk | None:
    inspector = stock.recognise(Qcow2Inspector, sample.first_sector)
    if not inspector:
        return None
    header = Header(*struct.unpack_from(">4xI12xI12xIQ12xI36xI", sample.first_sector))
    failed = stock.failed_checks(inspector)
    if "backing_file" in failed:
        return Disk("qcow2", hazard="has a backing file")
    # Before version 3, other data stands in the place of the feature bits.
    flagged = header.version == 3 and "data_file" in failed
    if flagged or DATA_FILE_EXTENSION in _extensions(sample.head, header):
        return Disk("qcow2", hazard="has an external data file (data_file)")
    if sample.length < SECTOR:
        return None
    if header.version not in (2, 3):
        return Disk("qcow2", hazard=f"is of unsupported version {header.version}")
    if failed.keys() - {"data_file"}:
        return Disk("qcow2", hazard="uses unknown incompatible features")
    is_guest_data = iso.has_signature(sample) and _may_be_guest_data(sample, header, iso.SIGNATURE_OFFSET)
    return Disk("qcow2", inspector.virtual_size, guest_data_at_iso_signature=is_guest_data)


def _extensions(head: bytes, header: Header) -> Iterator[int]:
    if header.version not in (2, 3):
        return
    position = V2_HEADER_LENGTH if header.version == 2 else header.length
    while position + 8 <= len(head):
        kind, length = struct.unpack_from(">II", head, position)
        if not kind:
            return
        yield kind
        position += 8 + length + -length % 8


def _may_be_guest_data(sample: Sample, header: Header, offset: int) -> bool:
    if header.cluster_bits not in CLUSTER_BITS:
        return False
    cluster_size = 1 << header.cluster_bits
    if offset < cluster_size:
        return False
    # A snapshot or a resize moves the tables that map the first clusters out of the sample.
    if header.snapshots or len(sample.head) <= header.l1_offset < sample.length:
        return True
    l1_table = _entries(sample.head, header.l1_offset, header.l1_entries * 8)
    l2_offsets = {entry & OFFSET_MASK & -cluster_size for entry in l1_table} - {0}
    return any(
        offset in mapped_extent(entry, header.cluster_bits)
        for l2_offset in l2_offsets
        for entry in _entries(sample.head, l2_offset, cluster_size)
    )


def _entries(head: bytes, offset: int, size: int) -> tuple[int, ...]:
    table = head[offset : offset + size]
    return struct.unpack_from(f">{len(table) // 8}Q", table)


def mapped_extent(l2_entry: int, cluster_bits: int) -> range:
    """Return the offsets in the file that an L2 entry maps."""
    if l2_entry & COMPRESSED:
        more_sectors, start = divmod(l2_entry % COMPRESSED, 1 << (70 - cluster_bits))
        return range(start, (start // SECTOR + 1 + more_sectors) * SECTOR)
    start = l2_entry & OFFSET_MASK
    return range(start, start + (1 << cluster_bits))
