"""What a file is, by its first bytes."""

import io
import re
from contextlib import suppress

import webencodings

from glance_core.errors import InvalidImageData
from glance_plugins.archives import filesystems, tar, zip_entries
from glance_plugins.archives.codecs import codec_of
from glance_plugins.archives.streams import Decoded

HEAD_SIZE = 1 << 20  # more than a block of bzip2, so that the head alone gives output
INNER_HEAD_SIZE = 68 << 10

BOOT_FILES = (
    (0, b"070701"),  # initramfs
    (0, b"070702"),
    (0x202, b"HdrS"),  # x86
    (0x38, b"ARMd"),  # arm64
    (0x24, b"\x18\x28\x6f\x01"),  # arm
    (0x38, b"RSC\x05"),  # RISC-V
    (0x10008, b"S390EP"),
    (0, b"\x7fELF"),  # POWER, MIPS, Xen, the BSDs
    (0, b"\x27\x05\x19\x56"),  # U-Boot's legacy image
    (0, b"\xd0\x0d\xfe\xed"),  # U-Boot's FIT
)
# lzop has no decoder here, and a block of lz4 can be longer than the head. Both keep a file's first bytes as they are.
LITERAL_BOOT_FILE = re.compile(
    rb"(?:\x89LZO\x00.{0,320}|\x04\x22\x4d\x18.{0,80}|\x02\x21\x4c\x18.{0,80})(?:07070[12]|ARMd|RSC\x05|\x7fELF)", re.S
)
PLOOP = (b"WithoutFreeSpace", b"WithouFreSpacExt")
VIRTUAL_DISKS = (
    ("qcow2", 0, b"QFI\xfb"),
    ("qed", 0, b"QED\0"),
    ("vmdk", 0, b"KDMV"),
    ("vhd", 0, b"conectix"),
    ("vhdx", 0, b"vhdxfile"),
    ("vdi", 0x40, b"\x7f\x10\xda\xbe"),
)
DISKS = (
    *VIRTUAL_DISKS,
    *(("ploop", 0, signature) for signature in PLOOP),
    ("iso", 0x8001, b"CD001"),
    ("iso", 0x8001, b"BEA01"),  # UDF
    ("raw", 0, b"LUKS\xba\xbe"),
    ("raw", 510, b"\x55\xaa"),  # a boot sector
)
# Disks for which there is no disk_format.
FOREIGN_DISKS = {
    "an Android sparse image": rb"\x3a\xff\x26\xed\x01\0",
    "a Bochs disk": rb"Bochs Virtual HD Image\0",
    "a cloop disk": rb"#!/bin/sh\n#V[24]\.0 Format\n",
    "an EnCase image": rb"EVF\t\r\n\xff\0",
    "a partclone image": rb"partclone-image",
}
# What an import does not unpack.
FOREIGN = {
    "compressed with 7z": rb"7z\xbc\xaf\x27\x1c",
    "compressed with rar": rb"Rar!\x1a\x07",
    "compressed with lzip": rb"LZIP\x01",
    "compressed with lzop": rb"\x89LZO\x00\r\n",
    "compressed with compress": rb"\x1f\x9d\x90",
    "an LHA archive": rb"..-lh[0-7d]-",
    # In text, or in binary with a folder or a file first.
    "a cpio archive": rb"070707[0-7]{70}|\xc7\x71.{5}[\x41\x81].{5}\0.{7}\0.{4}[ -~]",
    "a xar archive": rb"xar!\0[\x1c-\x40]\0\x01",
    "an ar archive or a Debian package": rb"!<arch>\n",
    "an RPM package": rb"\xed\xab\xee\xdb",
    "a cabinet archive": rb"MSCF\0{4}",
    "a WIM archive": rb"MSWIM\0{3}",
    "a Proxmox backup archive": rb"VMA\0\0\0\0\x01",
}
BINARY_DOCUMENTS = {
    "a PDF document": rb"%PDF-",
    "a torrent file": rb"d(?:8:announce|13:announce-list|7:comment|10:created by|13:creation date)[0-9il]|d4:infod",
    "a zsync file": rb"zsync: \d",
    "a picture": rb"\x89PNG\r\n|GIF8[79]a|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)",
}

TEXT_SIZE = 16 << 10
FEW_CHARACTERS = 40
MANY_CHARACTERS = 160  # So many random bytes all but surely have a control character.
MARKUP = re.compile(
    r"\s*<(?:!--|(?:!doctype|\?xml|html|head|body|title|meta|script|link|style|div|h1|pre|p|a|br|center|error)[\s>/])",
    re.IGNORECASE,
)
CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\ue000-\uf7ff]")
JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[]["{])')
# A short text that is a server's complaint, a tag, an address or a digest.
MESSAGE = re.compile(
    r"\b(?:[45]\d\d|errors?|not ?found|no ?such|denied|forbidden|unauthori[sz]ed|unavailable|expired|invalid|required"
    r"|bad (?:request|gateway)|too many|time[d ]*out|moved|redirecting|(?:sign|log) ?in|[0-9a-f]{32})\b|</\w+>|://",
    re.IGNORECASE,
)


def is_boot_file(head: bytes) -> bool:
    """Return whether the data is a kernel or a ramdisk, packed or not."""
    return bool(LITERAL_BOOT_FILE.match(head)) or is_unpacked_boot_file(unpacked_head(head))


def is_unpacked_boot_file(head: bytes) -> bool:
    is_efi_program = head.startswith(b"MZ") and head.startswith(b"PE\0\0", int.from_bytes(head[60:64], "little"))
    return (is_efi_program or _has_any(head, BOOT_FILES)) and not tar.is_tar(head)


def disk_format(head: bytes) -> str | None:
    """Return the format that the data starts as. A boot sector or a file system is raw."""
    if is_unpacked_boot_file(head):
        return None
    found = (name for name, offset, signature in DISKS if head.startswith(signature, offset))
    return next(found, "raw" if filesystems.read(head) else None)


def unpacked_head(head: bytes) -> bytes:
    """Return the start of what compressed data holds, as far as its head gives it. Other data is returned as it is."""
    if not (codec := codec_of(head)):
        return head
    content, start = Decoded(io.BytesIO(head), codec, lambda _: None), bytearray()
    with suppress(InvalidImageData):
        while len(start) < INNER_HEAD_SIZE and (piece := content.read(1024)):
            start += piece
    return bytes(start)


def packing(head: bytes) -> str | None:
    """Describe the archive or compression that the data is, if an import can unpack it."""
    if tar.is_tar(head):
        return "a tar archive"
    if codec := codec_of(head):
        return f"{'a tar archive ' if tar.is_tar(unpacked_head(head)) else ''}compressed with {codec.name}"
    return "compressed with zip" if zip_entries.SIGNATURE.match(head) else None


def foreign_packing(head: bytes) -> str | None:
    return _first_match(head, FOREIGN)


def foreign_disk(head: bytes) -> str | None:
    return _first_match(head, FOREIGN_DISKS)


def is_text(head: bytes) -> bool:
    text = _decoded(head)
    is_unicode = text.count("\ufffd") <= len(text) // 8
    is_in_a_code_page = len(text) >= MANY_CHARACTERS and len(text.split()) > 1
    return not CONTROL.search(text) and (is_unicode or is_in_a_code_page)


def document(head: bytes) -> str | None:
    """Describe the document that the data is. A few words on one line, repeated or not, are only a placeholder."""
    text = _decoded(head)
    if MARKUP.match(text):
        return "a web page (HTML or XML)"
    if binary := _first_match(head, BINARY_DOCUMENTS):
        return binary
    if not is_text(head):
        return None
    if JSON.match(text):
        return "a JSON text document"
    text = text.strip()
    is_repeated = 0 < text.find(text[: len(text) // 2], 1) <= FEW_CHARACTERS
    if (len(text) > FEW_CHARACTERS and not is_repeated) or len(text.splitlines()) > 1 or MESSAGE.search(text[:80]):
        return "a text document"
    return None


def _decoded(head: bytes) -> str:
    encoding = "utf-16le" if re.match(rb"(?:[\t\n\r -~]\0){16}", head) else "utf-8"  # unless it has a byte-order mark
    text: str = webencodings.decode(head[:TEXT_SIZE], encoding, errors="replace")[0]
    return text


def _first_match(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head, re.DOTALL)), None)


def _has_any(head: bytes, signatures: tuple[tuple[int, bytes], ...]) -> bool:
    return any(head.startswith(signature, offset) for offset, signature in signatures)
