"""VMDK. Only a sparse extent with its own descriptor inside is a whole disk in one file."""

import re
import struct
from typing import NamedTuple

from oslo_utils.imageutils.format_inspector import VMDKInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, SECTOR, TAIL_SIZE, Sample

SINGLE_FILE_TYPES = {b"monolithicsparse": "monolithicSparse", b"streamoptimized": "streamOptimized"}
NO_PARENT = b"ffffffff"
NON_ASCII_MASKED = bytes(range(128)) + b"?" * 128

# These match text in lower case.
CREATE_TYPE = re.compile(rb'createtype[ \t]*=[ \t]*"(\w{0,40})')
EXTENT = re.compile(rb"^[ \t]*(?:rw|rdonly|noaccess)[ \t]+\d+[ \t]+(\w+)", re.MULTILINE)
WRITABLE_EXTENT = re.compile(rb"rw\s+[+-]?\d")
PARENT_ID = re.compile(rb"^[ \t]*parentcid[ \t]*=[ \t]*(\w*)", re.MULTILINE)


class Header(NamedTuple):
    version: int
    sectors: int
    descriptor_sector: int
    descriptor_sectors: int
    directory_sector: int


def read(sample: Sample) -> Disk | None:
    if sample.head.startswith(b"KDMV"):
        return _read_sparse(sample)
    if sample.head.startswith(b"COWD"):
        return _unsafe("is an ESX sparse extent, which needs a descriptor and a parent file")
    text = _text(sample.head)
    # QEMU takes any two characters after the key, so a list of extents counts without the equals sign.
    if b"createtype" in text and (CREATE_TYPE.search(text) or WRITABLE_EXTENT.search(text)):
        return _unsafe("is a descriptor file, whose extents are in other files")
    return None


def has_footer(head: bytes) -> bool:
    header = _parse(head[:SECTOR].ljust(SECTOR, b"\0"))
    return head.startswith(b"KDMV") and header.directory_sector == VMDKInspector.GD_AT_END


def _read_sparse(sample: Sample) -> Disk:
    header = _parse(sample.first_sector)
    descriptor = _text(sample.head[SECTOR:])
    # QEMU looks for a parent here whatever the header says, and as a substring.
    if b"parentfilenamehint" in descriptor or set(PARENT_ID.findall(descriptor)) - {NO_PARENT}:
        return _unsafe("has a parent link to a backing file")
    descriptor_end = SECTOR * (1 + header.descriptor_sectors)
    if hazard := _header_hazard(header, descriptor_end):
        return _unsafe(hazard)
    if sample.length < max(descriptor_end, TAIL_SIZE):
        return _unsafe("is truncated before the end of its descriptor")
    if has_footer(sample.head) and not sample.tail[SECTOR:].startswith(b"KDMV"):
        return _unsafe("is truncated or damaged: it does not end with its footer")
    if hazard := _descriptor_hazard(descriptor) or _stock_hazard(sample, descriptor_end):
        return _unsafe(hazard)
    if header.directory_sector == VMDKInspector.GD_AT_END:
        header = _parse(sample.tail[SECTOR:])
    return Disk("vmdk", header.sectors * SECTOR, create_type=SINGLE_FILE_TYPES[_create_type(descriptor)])


def _header_hazard(header: Header, descriptor_end: int) -> str | None:
    if header.version not in (1, 2, 3):
        return f"is of unsupported version {header.version}"
    if not header.descriptor_sector or not header.descriptor_sectors:
        return "has no descriptor: it is one extent of a disk split into several files"
    if header.descriptor_sector != 1 or descriptor_end > HEAD_SIZE:
        return "has a misplaced or oversized descriptor, so links to other files cannot be ruled out"
    if not header.sectors:
        return "has no capacity of its own, which makes QEMU open its extents as other files"
    return None


def _descriptor_hazard(descriptor: bytes) -> str | None:
    if not descriptor.strip():
        return "has an empty descriptor: it is one extent of a disk split into several files"
    kind = _create_type(descriptor)
    if kind not in SINGLE_FILE_TYPES:
        return f"has create type {kind.decode() or 'unknown'}, which may have extents in other files"
    if EXTENT.findall(descriptor) != [b"sparse"]:
        return "must list one sparse extent, itself, and no extents in other files"
    return None


def _stock_hazard(sample: Sample, descriptor_end: int) -> str | None:
    # oslo.utils reads only ASCII, and the descriptor holds the name that the file was written under.
    descriptor = sample.head[SECTOR:descriptor_end].translate(NON_ASCII_MASKED)
    inspector = stock.recognise(VMDKInspector, sample.first_sector + descriptor, sample.tail)
    assert inspector
    for check, reason in stock.failed_checks(inspector).items():
        return f"has an unsafe {check} ({reason})"
    return None


def _parse(sector: bytes) -> Header:
    return Header(*struct.unpack_from("<4xI4xQ8xQQ12xQ", sector))


def _text(data: bytes) -> bytes:
    end = data.find(b"\0")
    return (data if end < 0 else data[:end]).lower()


def _create_type(text: bytes) -> bytes:
    match = CREATE_TYPE.search(text)
    return match[1] if match else b""


def _unsafe(hazard: str) -> Disk:
    return Disk("vmdk", hazard=hazard)
