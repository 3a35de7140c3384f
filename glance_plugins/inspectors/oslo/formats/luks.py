"""A whole disk encrypted with LUKS."""

from oslo_utils.imageutils.format_inspector import LUKSInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import SECTOR, Sample


def read(sample: Sample) -> Disk | None:
    inspector = stock.recognise(LUKSInspector, sample.head[: 2 * SECTOR])
    if not inspector:
        return None
    if not inspector.complete:
        return Disk("luks", damage="ends inside its header")
    header = inspector.header_items
    if stock.failed_checks(inspector):
        return Disk("luks", unsupported=f"is of unsupported version {header['version']}")
    payload_start = header["payload_offset"] * SECTOR
    return Disk("luks", max(sample.length - payload_start, 0), least_length=payload_start)
