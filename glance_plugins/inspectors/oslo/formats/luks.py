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
    return Disk("luks", max(sample.length - header["payload_offset"] * SECTOR, 0))
