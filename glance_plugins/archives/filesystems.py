"""File systems that fill a disk or a partition, and the size that each records."""

import struct
from typing import NamedTuple

SECTOR_SIZES = (512, 1024, 2048, 4096)
SUPERBLOCKS_END = 68 << 10
# These can stand behind a boot sector too. Their size is not read.
OTHERS = (
    ("NILFS", 1024, b"\x02\0\0\0\0\0\x34\x34"),
    ("BFS", 512 + 32, b"1SFB"),
    ("OCFS2", 0x2000, b"OCFSV2"),
    ("bcachefs", 4096 + 24, b"\xc6\x85\x73\xf6"),
    ("HFS+", 1024, b"H+\x00\x04"),
    ("JFS", 0x8000, b"JFS1"),
    ("ReiserFS", 0x10034, b"ReIsEr"),
    ("ZFS", 0x4000 - 40, b"\x11\x7a\x0c\xb1\x7a\xda\x10\x02"),
    ("LVM", 512, b"LABELONE"),
)


class Filesystem(NamedTuple):
    name: str
    size: int


def read(head: bytes) -> Filesystem | None:
    """Return the file system that the data starts with. Of several, some are leftovers, so the smallest counts."""
    head = head[:SUPERBLOCKS_END].ljust(SUPERBLOCKS_END, b"\0")
    readers = (_ext, _xfs, _btrfs, _squashfs, _erofs, _cramfs, _f2fs, _ufs, _minix, _fat, _windows)
    found = [each for reader in readers if (each := reader(head))]
    found += [Filesystem(name, 0) for name, offset, signature in OTHERS if head.startswith(signature, offset)]
    return min(found, key=lambda each: each.size, default=None)


def _ext(head: bytes) -> Filesystem | None:
    blocks, first_block, shift, magic, revision, features, more_blocks = struct.unpack_from(
        "<4xI12xII28xH18xI16xI236xI", head, 1024
    )
    if magic != 0xEF53 or first_block > 1 or shift > 6 or revision > 1:
        return None
    is_64_bit = features & 0x80
    return Filesystem("ext", (blocks + (more_blocks << 32 if is_64_bit else 0)) * (1024 << shift))


def _xfs(head: bytes) -> Filesystem | None:
    magic, block_size, blocks = struct.unpack_from(">4sIQ", head)
    return Filesystem("XFS", block_size * blocks) if magic == b"XFSB" and block_size.bit_count() == 1 else None


def _btrfs(head: bytes) -> Filesystem | None:
    magic, device_size = struct.unpack_from("<64x8s137xQ", head, 0x10000)
    return Filesystem("Btrfs", device_size) if magic == b"_BHRfS_M" else None


def _squashfs(head: bytes) -> Filesystem | None:
    magic, version, size = struct.unpack_from("<4s24xH10xQ", head)
    return Filesystem("SquashFS", size) if (magic, version) == (b"hsqs", 4) else None


def _erofs(head: bytes) -> Filesystem | None:
    magic, shift, blocks = struct.unpack_from("<I8xB23xI", head, 1024)
    return Filesystem("EROFS", blocks << shift) if magic == 0xE0F5E1E2 and 9 <= shift <= 16 else None


def _cramfs(head: bytes) -> Filesystem | None:
    for start in (0, 512):  # the second leaves room for boot code
        magic, size, flags, name = struct.unpack_from("<III4x16s", head, start)
        if (magic, name) == (0x28CD3D45, b"Compressed ROMFS"):
            return Filesystem("cramfs", size if flags & 1 else 0)  # Its first version records none.
    return None


def _f2fs(head: bytes) -> Filesystem | None:
    magic, shift, blocks = struct.unpack_from("<I12xI16xQ", head, 1024)
    return Filesystem("F2FS", blocks << shift) if magic == 0xF2F52010 and 12 <= shift <= 16 else None


def _ufs(head: bytes) -> Filesystem | None:
    for start in (0x10000, 0x2000):
        old_fragments, fragment_size, fragments, magic = struct.unpack_from("<36xI12xI1024xQ284xI", head, start)
        if magic in (0x00011954, 0x19540119) and fragment_size.bit_count() == 1:
            return Filesystem("UFS", (old_fragments if magic == 0x00011954 else fragments) * fragment_size)
    return None


def _minix(head: bytes) -> Filesystem | None:
    few, shift, magic, state, many = struct.unpack_from("<2xH6xH4xHHI", head, 1024)
    # Its signatures are short enough to occur by chance, so other fields must agree.
    if magic in (0x137F, 0x138F, 0x2468, 0x2478) and not shift and state <= 3:
        return Filesystem("MINIX", (few if magic < 0x2000 else many) * 1024)
    shift, many, magic, block_size = struct.unpack_from("<12xH6xIH2xH", head, 1024)
    is_version_3 = magic == 0x4D5A and not shift and block_size in SECTOR_SIZES
    return Filesystem("MINIX", many * block_size) if is_version_3 else None


def _fat(head: bytes) -> Filesystem | None:
    jump, sector_size, reserved, tables, few, medium, many = struct.unpack_from("<B10xHxHB2xHB10xI", head)
    is_fat = jump in (0xEB, 0xE9) and sector_size in SECTOR_SIZES and reserved and 0 < tables <= 4 and medium >= 0xF0
    return Filesystem("FAT", (few or many) * sector_size) if is_fat else None


def _windows(head: bytes) -> Filesystem | None:
    jump, name, sector_size, ntfs_sectors, exfat_sectors, shift = struct.unpack_from("<B2x8sH27xQ24xQ28xB", head)
    if jump in (0xEB, 0xE9) and name == b"NTFS    ":
        return Filesystem("NTFS", ntfs_sectors * sector_size if sector_size in SECTOR_SIZES else 0)
    if jump in (0xEB, 0xE9) and name == b"EXFAT   ":
        return Filesystem("exFAT", exfat_sectors << shift if 9 <= shift <= 12 else 0)
    return None
