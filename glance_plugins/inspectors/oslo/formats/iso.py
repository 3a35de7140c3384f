"""Optical disc images: ISO 9660, UDF, or both."""

import re
import struct

from oslo_utils.imageutils.format_inspector import ISOInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

DESCRIPTOR_SIZE = 2048
FIRST_DESCRIPTOR = 16 * DESCRIPTOR_SIZE
SIGNATURE_OFFSET = FIRST_DESCRIPTOR + 1
UDF_SIGNATURES = {b"NSR02", b"NSR03"}
PARTITION_DESCRIPTOR = 5
WRITE_ONCE = 2  # Such a partition spans the blank part of its disc too.


def read(sample: Sample) -> Disk | None:
    inspector = stock.recognise(ISOInspector, sample.head[: FIRST_DESCRIPTOR + DESCRIPTOR_SIZE])
    if inspector:
        return Disk("iso", inspector.virtual_size or sample.length, least_length=inspector.virtual_size)
    return Disk("iso", sample.length, least_length=_udf_end(sample.head)) if _is_udf(sample.head) else None


def has_signature(sample: Sample) -> bool:
    return read(sample) is not None


def _udf_end(head: bytes) -> int:
    """Return where the partition ends, by its descriptor, which gives its own block number and so the block size."""
    for found in re.finditer(rb"\+NSR0[23]", head[:-SECTOR]):
        start = max(found.start() - 25, 0)
        tag, block, access, first, blocks = struct.unpack_from("<H10xI168xIII", head, start)
        if tag == PARTITION_DESCRIPTOR and access != WRITE_ONCE and start in (block * 512, block * 2048, block * 4096):
            return int((first + blocks) * start // max(block, 1))
    return 0


def _is_udf(head: bytes) -> bool:
    """Recognise UDF without ISO 9660. Its signature follows an opening descriptor, by one block or two."""
    starts = range(SIGNATURE_OFFSET, SIGNATURE_OFFSET + 3 * DESCRIPTOR_SIZE, DESCRIPTOR_SIZE)
    first, *later = (head[start : start + 5] for start in starts)
    return first == b"BEA01" and not UDF_SIGNATURES.isdisjoint(later)
