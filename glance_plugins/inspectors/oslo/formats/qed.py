"""QED, which is recognised only to be refused."""

from oslo_utils.imageutils.format_inspector import QEDInspector

from glance_plugins.inspectors.oslo import stock
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.sample import Sample


def read(sample: Sample) -> Disk | None:
    # Without the length, the three letters alone would match once they are padded.
    if sample.length > len("QED") and stock.recognise(QEDInspector, sample.first_sector):
        return Disk("qed", hazard="is in a format that is never allowed, as it can name a backing file")
    return None
