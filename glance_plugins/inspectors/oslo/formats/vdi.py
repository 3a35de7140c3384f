"""VirtualBox's VDI."""

import struct

from oslo_utils.imageutils.format_inspector import VDIInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import iso
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample

UNDO, DIFFERENCING = 3, 4
PARENT_UUIDS = slice(0x1A8, 0x1C8)


def read(sample: Sample) -> Disk | None:
    header = sample.first_sector
    inspector = stock.recognise(VDIInspector, header)
    if not inspector:
        return None
    (kind,) = struct.unpack_from("<I", header, 0x4C)
    if kind in (UNDO, DIFFERENCING) or any(header[PARENT_UUIDS]):
        return Disk("vdi", hazard="is a differencing disk, which needs its parent file")
    if sample.length < SECTOR:
        return None
    start, block_size, blocks = struct.unpack_from("<I28xI8xI", header, 0x158)
    is_guest_data = start <= iso.SIGNATURE_OFFSET and start + blocks * block_size == sample.length
    whole_sectors = inspector.virtual_size + -inspector.virtual_size % SECTOR
    least_length = start + blocks * block_size
    return Disk("vdi", whole_sectors, guest_data_at_iso_signature=is_guest_data, least_length=least_length)
