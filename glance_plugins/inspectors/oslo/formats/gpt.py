"""A bare disk with a partition table. As in oslo.utils, the name gpt covers MBR too."""

import struct
import zlib
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import GPTInspector

from glance_plugins.archives import signatures
from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import filesystems
from glance_plugins.inspectors.oslo.formats.filesystems import SECTOR_SIZES
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, SECTOR, Sample

PROTECTIVE = 0xEE
GPT_ENTRY = struct.Struct("<16s16xQQ80x")


class Partition(NamedTuple):
    boot_flag: int
    kind: int
    first_sector: int
    sectors: int

    @property
    def start(self) -> int:
        return self.first_sector * SECTOR

    @property
    def end(self) -> int:
        return (self.first_sector + self.sectors) * SECTOR


def read(sample: Sample) -> Disk | None:
    if _protects_a_gpt(sample.head):
        return Disk("gpt", sample.length, least_length=_gpt_end(sample.head))
    inspector = stock.recognise(GPTInspector, sample.first_sector)
    # A file system or a kernel ends its first sector as an MBR does, and may have anything in the table's place.
    if not inspector or filesystems.read(sample.head) or signatures.is_unpacked_boot_file(sample.head):
        return None
    if _is_blank_table(sample.first_sector):
        return Disk("gpt", sample.length)
    if reason := stock.failed_checks(inspector).get("mbr"):
        return Disk("gpt", sample.length, table_fault=f"fails the mbr safety check ({reason})")
    return Disk("gpt", sample.length, least_length=_mbr_end(sample))


def last_partition(head: bytes) -> Partition | None:
    """Return the MBR's partition that ends last, unless the table is unsound. One in sector 0 is a BSD's dummy."""
    partitions = _partitions(head)
    if any(each.boot_flag not in (0, 0x80) for each in partitions):
        return None
    used = [each for each in partitions if each.kind not in (0, PROTECTIVE) and each.first_sector and each.sectors]
    return max(used, key=lambda each: each.end, default=None)


def end_of_partitions(head: bytes, after: int) -> int:
    """Return the end of the last partition, in the MBR or the GPT, that starts at or after an offset."""
    spans = [(last.start, last.end)] if (last := last_partition(head)) else []
    if _protects_a_gpt(head) and head.startswith(b"EFI PART", SECTOR) and _gpt_end(head):
        first_sector, count, size = struct.unpack_from("<72xQII", head.ljust(2 * SECTOR, b"\0"), SECTOR)
        table = head[first_sector * SECTOR :][: count * GPT_ENTRY.size if size == GPT_ENTRY.size else 0]
        entries = GPT_ENTRY.iter_unpack(table[: len(table) - len(table) % GPT_ENTRY.size])
        spans += [(first * SECTOR, (final + 1) * SECTOR) for kind, first, final in entries if any(kind)]
    return max((end for start, end in spans if start >= after), default=0)


def _mbr_end(sample: Sample) -> int:
    if not (last := last_partition(sample.head)):
        return 0
    # OpenWrt and others leave out the part of the last partition that its file system does not use.
    filesystem = filesystems.read(sample.window if last.start >= HEAD_SIZE else sample.head[last.start :])
    return min(last.end, last.start + filesystem.size) if filesystem and filesystem.size else last.end


def _gpt_end(head: bytes) -> int:
    """Return where the backup header ends, if the first header is intact."""
    sector_size = next(size for size in SECTOR_SIZES if head.startswith(b"EFI PART", size))
    header = head[sector_size : 2 * sector_size].ljust(sector_size, b"\0")
    size, checksum, backup_sector = struct.unpack_from("<12xII12xQ", header)
    is_intact = zlib.crc32(header[:16] + bytes(4) + header[20:size]) == checksum
    return (backup_sector + 1) * sector_size if is_intact else 0


def _partitions(head: bytes) -> list[Partition]:
    if not head.startswith(b"\x55\xaa", SECTOR - 2):
        return []
    table = head[GPTInspector.MBR_PTE_START : SECTOR - 2]
    return [Partition(*fields) for fields in struct.iter_unpack("<B3xB3xII", table)]


def _is_blank_table(sector: bytes) -> bool:
    """Return whether the table is new: it has a disk identifier and no partitions yet."""
    return any(sector[440:444]) and not any(sector[444 : SECTOR - 2])


def _protects_a_gpt(head: bytes) -> bool:
    """Return whether the MBR stands before a real GPT.

    Such an MBR may repeat some of the partitions (a hybrid MBR) and use any geometry.
    """
    partitions = _partitions(head)
    return (
        any(head.startswith(b"EFI PART", size) for size in SECTOR_SIZES)
        and any(each.kind == PROTECTIVE and each.first_sector == 1 for each in partitions)
        and all(each.boot_flag in (0, 0x80) for each in partitions)
    )
