"""VHD, which QEMU calls vpc. It ends in a footer; all but a fixed disk also start with a copy of that."""

import struct
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import VHDInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import iso
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

FIXED, DIFFERENCING = 2, 4
CREATORS_THAT_GO_BY_GEOMETRY = (b"vpc ", b"qemu")
MAX_GEOMETRY = 65535 * 16 * 255
NEEDS_PARENT = Disk("vhd", hazard="is a differencing disk, which needs its parent file")


class Footer(NamedTuple):
    dynamic_header_offset: int
    creator: bytes
    current_size: int
    cylinders: int
    heads: int
    sectors_per_track: int
    kind: int
    checksum: int

    @property
    def virtual_size(self) -> int:
        """The size that QEMU gives the guest."""
        geometry = self.cylinders * self.heads * self.sectors_per_track
        if self.creator in CREATORS_THAT_GO_BY_GEOMETRY and geometry != MAX_GEOMETRY:
            return geometry * SECTOR
        return self.current_size // SECTOR * SECTOR


def read(sample: Sample) -> Disk | None:
    """Read a disk that starts with a copy of its footer."""
    first, last = _parse(sample.first_sector), _last_footer(sample)
    if not first:
        return None
    # QEMU believes the copy, and Hyper-V the original.
    if first.kind == DIFFERENCING or (last and last.kind == DIFFERENCING):
        return NEEDS_PARENT
    if sample.length < SECTOR:
        return Disk("vhd", damage="ends inside its header")
    is_guest_data = first == last and _is_in_a_block(sample.head, first, iso.SIGNATURE_OFFSET)
    has_footer = b"conectix" in sample.tail[-SECTOR:][:9]  # Before 2004 it was a byte shorter.
    return Disk("vhd", first.virtual_size, guest_data_at_iso_signature=is_guest_data, lacks_footer=not has_footer)


def read_fixed(sample: Sample) -> Disk | None:
    """Read a disk that is the guest's bytes and then a footer."""
    footer = _last_footer(sample)
    if not footer:
        return None
    if footer.kind == DIFFERENCING:
        return NEEDS_PARENT
    total = sum(sample.tail[-SECTOR:]) - sum(footer.checksum.to_bytes(4))
    is_intact = footer.checksum == ~total & 0xFFFFFFFF
    if footer.kind == FIXED and is_intact and footer.current_size <= sample.length - SECTOR:
        return Disk("vhd", footer.virtual_size)
    return None


def footer_spans_file(sample: Sample) -> bool:
    """Return whether the footer describes all the bytes before it, unlike one that a container's guest wrote."""
    footer = _last_footer(sample)
    return footer is not None and footer.kind == FIXED and 0 < footer.current_size == sample.length - SECTOR


def _last_footer(sample: Sample) -> Footer | None:
    return _parse(sample.tail[-SECTOR:]) if len(sample.tail) >= SECTOR else None


def _parse(sector: bytes) -> Footer | None:
    if not stock.recognise(VHDInspector, sector):
        return None
    return Footer(*struct.unpack_from(">16xQ4x4s16xQHBBII", sector))


def _is_in_a_block(head: bytes, footer: Footer, offset: int) -> bool:
    header = head[footer.dynamic_header_offset : footer.dynamic_header_offset + SECTOR]
    if len(header) < SECTOR:
        return False
    table_offset, entries, block_size = struct.unpack_from(">16xQ4xII", header)
    table = head[table_offset : min(table_offset + 4 * entries, offset)]
    sectors = struct.unpack_from(f">{len(table) // 4}I", table)
    return any(0 < offset - sector * SECTOR <= block_size for sector in sectors)
