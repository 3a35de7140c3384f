"""A bare disk with a partition table. As in oslo.utils, the name gpt covers MBR too."""

import struct
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import GPTInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

PROTECTIVE = 0xEE
SECTOR_SIZES = (512, 1024, 2048, 4096)


class Partition(NamedTuple):
    boot_flag: int
    kind: int
    first_sector: int


def read(sample: Sample) -> Disk | None:
    inspector = stock.recognise(GPTInspector, sample.first_sector)
    if not inspector or _starts_a_filesystem(sample.first_sector):
        return None
    if _is_blank_table(sample.first_sector) or _protects_a_gpt(sample.head):
        return Disk("gpt", sample.length)
    reason = stock.failed_checks(inspector).get("mbr")
    return Disk("gpt", sample.length, table_fault=reason and f"fails the mbr safety check ({reason})")


def _starts_a_filesystem(sector: bytes) -> bool:
    """Return whether the sector starts FAT, exFAT or NTFS, which end it with the signature of an MBR."""
    jump, name, sector_size, reserved, tables, medium = struct.unpack_from("<B2x8sHxHB4xB", sector)
    is_fat = sector_size in SECTOR_SIZES and reserved > 0 and tables > 0 and medium >= 0xF0
    return jump in (0xEB, 0xE9) and (is_fat or name in (b"NTFS    ", b"EXFAT   "))


def _is_blank_table(sector: bytes) -> bool:
    """Return whether the table is new: it has a disk identifier and no partitions yet."""
    return any(sector[440:444]) and not any(sector[444 : SECTOR - 2])


def _protects_a_gpt(head: bytes) -> bool:
    """Return whether the MBR stands before a real GPT.

    Such an MBR may repeat some of the partitions (a hybrid MBR) and use any geometry.
    """
    table = head[GPTInspector.MBR_PTE_START : SECTOR - 2]
    partitions = [Partition(*fields) for fields in struct.iter_unpack("<B3xB3xI4x", table)]
    return (
        any(head.startswith(b"EFI PART", size) for size in SECTOR_SIZES)
        and any(each.kind == PROTECTIVE and each.first_sector == 1 for each in partitions)
        and all(each.boot_flag in (0, 0x80) for each in partitions)
    )
