"""A bare disk with a partition table. As in oslo.utils, the name gpt covers MBR too."""

import struct
import zlib
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import GPTInspector

from glance_plugins.archives import filesystems, signatures
from glance_plugins.archives.filesystems import SECTOR_SIZES
from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, SECTOR, Sample

PROTECTIVE = 0xEE
GPT_ENTRY = struct.Struct("<16s16xQQ80x")


class Span(NamedTuple):
    start: int
    end: int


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
        return Disk("gpt", sample.length, least_length=_least_gpt_length(sample))
    inspector = stock.recognise(GPTInspector, sample.first_sector)
    # A file system or a kernel ends its first sector as an MBR does, and may have anything in the table's place.
    if not inspector or filesystems.read(sample.head) or signatures.is_unpacked_boot_file(sample.head):
        return None
    if _is_blank_table(sample.first_sector):
        return Disk("gpt", sample.length)
    if reason := stock.failed_checks(inspector).get("mbr"):
        return Disk("gpt", sample.length, table_fault=f"fails the mbr safety check ({reason})")
    return Disk("gpt", sample.length, least_length=_used_end(sample))


def last_partition(head: bytes) -> Partition | None:
    """Return the MBR's partition that ends last, unless the table is unsound. One in sector 0 is a BSD's dummy."""
    partitions = _partitions(head)
    if any(each.boot_flag not in (0, 0x80) for each in partitions):
        return None
    used = [each for each in partitions if each.kind not in (0, PROTECTIVE) and each.first_sector and each.sectors]
    return max(used, key=lambda each: each.end, default=None)


def last_span(head: bytes) -> Span:
    """Return the place of the partition that ends last, or an empty one."""
    return max(_spans(head), key=lambda each: each.end, default=Span(0, 0))


def end_of_partitions(head: bytes, after: int) -> int:
    """Return the end of the last partition that starts at or after an offset."""
    return max((end for start, end in _spans(head) if start >= after), default=0)


def _spans(head: bytes) -> list[Span]:
    """Return the places of the MBR's last partition, and of all that are in a GPT."""
    spans = [Span(last.start, last.end)] if (last := last_partition(head)) else []
    if _protects_a_gpt(head) and _gpt_end(head):
        sector = _sector_size(head)
        first_sector, count, size = struct.unpack_from("<72xQII", head[sector : 2 * sector].ljust(SECTOR, b"\0"))
        table = head[first_sector * sector :][: count * GPT_ENTRY.size if size == GPT_ENTRY.size else 0]
        entries = GPT_ENTRY.iter_unpack(table[: len(table) - len(table) % GPT_ENTRY.size])
        spans += [Span(first * sector, (final + 1) * sector) for kind, first, final in entries if any(kind)]
    return spans


def _used_end(sample: Sample) -> int:
    """Return where the last partition ends, or the file system in it. OpenWrt and others leave out the rest."""
    if not (last := last_span(sample.head)).end:
        return 0
    filesystem = filesystems.read(sample.window if last.start >= HEAD_SIZE else sample.head[last.start :])
    return min(last.end, last.start + filesystem.size) if filesystem and filesystem.size else last.end


def _least_gpt_length(sample: Sample) -> int:
    """Return the end of the backup header, unless the disk was built without one and ends with its last partition."""
    is_trimmed = 0 < _used_end(sample) <= sample.length <= last_span(sample.head).end
    return sample.length if is_trimmed else _gpt_end(sample.head)


def _sector_size(head: bytes) -> int:
    return next(size for size in SECTOR_SIZES if head.startswith(b"EFI PART", size))


def _gpt_end(head: bytes) -> int:
    """Return where the backup header ends, if the first header is intact."""
    sector_size = _sector_size(head)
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
