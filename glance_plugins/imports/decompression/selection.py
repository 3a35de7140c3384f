"""Which member of an archive is the disk."""

import re
from enum import Enum, auto

from glance_core.errors import InvalidImageData, quoted
from glance_plugins.archives import signatures
from glance_plugins.archives.streams import Member

PACKED = r"(?:\.(?:gz|xz|lzma|zstd?|bz2|lz4))*\Z"
DISK_NAME = re.compile(rf"\.(?:raw|img|qcow2?|vmdk|vhdx?|vdi|iso|hdd|ova|box){PACKED}", re.IGNORECASE)
# macOS's metadata, and the firmware's variables and saved state of a machine, which may be in a disk's format.
NEVER_A_DISK = re.compile(r"(?:\A|/)(?:__MACOSX/|\._[^/]*\Z|\.DS_Store\Z)|\.(?:nvram|fd|vmgs|vmrs|vmcx)\Z", re.I)
NOTE_NAME = re.compile(rf"\.(?:sig|gpg|asc|cert|crt|der|p7[bs]|png|jpe?g|gif|ico|rtf|docx?|odt){PACKED}", re.I)
TEXT_NAME = re.compile(r"(?:\A|/)(?:readme|licen[cs]e|copying|notes)[^/]*\Z|\.(?:txt|md)\Z", re.IGNORECASE)
RAMDISK_NAME = re.compile(r"(?:initrd|initramfs|ramdisk)[^/]*\Z", re.IGNORECASE)
SECTOR, SMALL = 512, 1 << 20
MAX_LISTED = 20
MAX_UNKNOWN = 50  # With more it is a system's files, of which some look like disks.


class Kind(Enum):
    DISK = auto()
    UNKNOWN = auto()  # It is taken for the disk only if nothing else could be.
    PROGRAM = auto()  # Also a kernel or a ramdisk.
    NOTE = auto()


class Selection:
    """The members of one archive, as far as they were seen."""

    def __init__(self, archive: str) -> None:
        self._archive, self._names, self._count = archive, list[str](), 0
        self.disks = self.unknown = self._programs = self._rivals = self._scraps = 0

    def add(self, member: Member) -> Kind:
        head = member.content.peek(signatures.HEAD_SIZE)
        kind, size = _kind(member.name, head), member.content.size or 0
        self._count += 1
        if len(self._names) < MAX_LISTED or (kind is Kind.DISK and len(self._names) < 2 * MAX_LISTED):
            self._names.append(member.name)
        self.disks += kind is Kind.DISK
        self.unknown += kind is Kind.UNKNOWN
        self._programs += kind is Kind.PROGRAM
        if kind is Kind.UNKNOWN and not signatures.packing(head):
            # A data disk has no signature, and must not be dropped silently.
            self._rivals += size >= SMALL and size % SECTOR == 0
            self._scraps += size < SMALL and size % SECTOR != 0
        return kind

    def require_one(self) -> None:
        """Refuse the archive unless it has one disk, or else nothing but notes beside one file that could be."""
        could_be_one = self.unknown == 1 and not self._programs and (self._count == 1 or not self._scraps)
        as_it_is = "To store it as it is, set container_format to compressed"
        if self.unknown + self._programs > MAX_UNKNOWN:
            found, remedy = "a tree of files and no disk", as_it_is
        elif self.disks + self._rivals > 1:
            found, remedy = f"{self.disks + self._rivals} disks", "Unpack it, and make an image of each disk"
        elif not self.disks and not could_be_one:
            found, remedy = "no disk", as_it_is
        else:
            return
        more = f" and {self._count - len(self._names)} more" if self._count > len(self._names) else ""
        listed = ", ".join(quoted(name[-70:]) for name in self._names) or "none"
        raise InvalidImageData(
            f"The {self._archive} archive holds {found}, and must hold one. Its files: {listed}{more}. {remedy}."
        )


def is_placeholder(member: Member) -> bool:
    """Return whether the member is a few words that may stand for a disk, as they may in an upload."""
    head = member.content.peek(signatures.HEAD_SIZE)
    return bool(head) and signatures.is_text(head) and not (signatures.document(head) or TEXT_NAME.search(member.name))


def _kind(name: str, head: bytes) -> Kind:
    content = signatures.unpacked_head(head)
    if not head or NEVER_A_DISK.search(name):
        return Kind.NOTE
    found = signatures.disk_format(content)
    is_ramdisk = found == "raw" and signatures.packing(head) and RAMDISK_NAME.search(name)
    if is_ramdisk or signatures.is_boot_file(head):
        return Kind.PROGRAM
    if found:
        is_boot_code = found == "raw" and len(content) <= SECTOR
        return Kind.UNKNOWN if is_boot_code else Kind.DISK
    if signatures.document(content) or NOTE_NAME.search(name):
        return Kind.NOTE
    if DISK_NAME.search(name):
        return Kind.DISK
    return Kind.NOTE if content and signatures.is_text(content) else Kind.UNKNOWN
