"""What `strict` adds: the refusal of data that is safe, but that no machine could boot as it is declared."""

from collections.abc import Sequence

from glance_core.errors import InvalidImageData
from glance_core.ports import Inspect
from glance_plugins.archives import filesystems
from glance_plugins.inspectors.oslo import lookalikes
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.extents import EXTENTS
from glance_plugins.inspectors.oslo.sample import Sample


class Strictness:
    def __init__(self, request: Inspect, *, require_match: bool) -> None:
        self._request, self._require_match = request, require_match
        self._extent = EXTENTS[request.disk_format]() if request.disk_format in EXTENTS else None

    def feed(self, chunk: bytes | memoryview) -> None:
        if self._extent:
            self._extent.feed(chunk)

    def check_kind(self, head: bytes, disks: Sequence[Disk]) -> None:
        """Refuse an archive, a document, or a disk of another format that is declared raw."""
        declared, (disk, *others) = self._request.disk_format, disks
        if disk.is_raw:
            self._refuse(lookalikes.find(head, self._request))
        if declared == "raw" and self._require_match and not others and not disk.is_raw:
            remedy = lookalikes.give(disk.format)
            raise InvalidImageData(f"The disk_format is raw, but the data is a disk in {disk.format} format; {remedy}.")

    def check_end(self, sample: Sample, disk: Disk) -> None:
        """Refuse a truncated disk, and a file that only its end gives away."""
        if disk.format == "raw" and not filesystems.read(sample.head):
            self._refuse(lookalikes.find_by_end(sample.tail, self._request))
        least = max(disk.least_length, self._extent.least_length() if self._extent else 0)
        name = self._request.disk_format if disk.format in ("raw", "gpt") else disk.format
        if disk.lacks_footer or least > sample.length:
            sign = "it does not end with its footer" if disk.lacks_footer else f"its tables need at least {least}"
            raise InvalidImageData(
                f"The {name} disk is truncated: it has {sample.length} bytes, and {sign}. Fetch or copy it again."
            )

    def _refuse(self, found: lookalikes.Lookalike | None) -> None:
        if found:
            declared = self._request.disk_format
            raise InvalidImageData(f"The disk_format is {declared}, but the data is {found.what}; {found.remedy}.")
