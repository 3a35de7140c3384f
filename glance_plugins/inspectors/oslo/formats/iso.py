"""Optical disc images: ISO 9660, UDF, or both."""

from oslo_utils.imageutils.format_inspector import ISOInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import Sample

DESCRIPTOR_SIZE = 2048
FIRST_DESCRIPTOR = 16 * DESCRIPTOR_SIZE
SIGNATURE_OFFSET = FIRST_DESCRIPTOR + 1
UDF_SIGNATURES = {b"NSR02", b"NSR03"}


def read(sample: Sample) -> Disk | None:
    inspector = stock.recognise(ISOInspector, sample.head[: FIRST_DESCRIPTOR + DESCRIPTOR_SIZE])
    if inspector:
        return Disk("iso", inspector.virtual_size or sample.length)
    return Disk("iso", sample.length) if _is_udf(sample.head) else None


def has_signature(sample: Sample) -> bool:
    return read(sample) is not None


def _is_udf(head: bytes) -> bool:
    """Recognise UDF without ISO 9660. Its signature follows an opening descriptor, by one block or two."""
    starts = range(SIGNATURE_OFFSET, SIGNATURE_OFFSET + 3 * DESCRIPTOR_SIZE, DESCRIPTOR_SIZE)
    first, *later = (head[start : start + 5] for start in starts)
    return first == b"BEA01" and not UDF_SIGNATURES.isdisjoint(later)
