"""The format rules: what may be stored under a declared disk format."""

from collections.abc import Sequence
from dataclasses import dataclass

from oslo_utils.imageutils.format_inspector import ALL_FORMATS

from glance_core import get_logger
from glance_core.errors import InvalidImageData
from glance_core.ports import Findings, Inspect
from glance_plugins.archives import signatures
from glance_plugins.inspectors.oslo import lookalikes
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import identify, locate_window, vmdk
from glance_plugins.inspectors.oslo.safety import SafetyInspection
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, Sample, Sampler
from glance_plugins.inspectors.oslo.strictness import Strictness

LOG = get_logger(__name__)

MAX_VIRTUAL_SIZE = 2**63 - 1  # The catalog's column is a signed 64-bit integer.


@dataclass(frozen=True, kw_only=True)
class Rules:
    require_image_format_match: bool
    strict: bool
    gpt_safety_checks_nonfatal: Sequence[str]
    vmdk_allowed_types: Sequence[str]


class DiskInspection:
    """The inspection of incoming data. Only bare data must match its format, and gets a virtual size."""

    def __init__(self, request: Inspect, rules: Rules) -> None:
        self._request, self._declared, self._rules = request, request.disk_format, rules
        self._sampler = Sampler(locate_window)
        self._contents = None if request.container_format == "bare" else SafetyInspection(request)
        self._is_guest_data = request.from_service and request.disk_format == "raw"
        is_strict = rules.strict and not self._is_guest_data
        self._strictness = Strictness(request, require_match=rules.require_image_format_match) if is_strict else None

    def feed(self, chunk: bytes | memoryview, /) -> None:
        had_start = self._has_start()
        for consumer in (self._sampler, self._contents, self._strictness):
            if consumer:
                consumer.feed(chunk)
        if not had_start and self._has_start():
            self._refuse_by_start(self._sampler.sample())

    def finish(self) -> Findings:
        if self._contents:
            self._contents.finish()
        sample = self._sampler.sample()
        disks = identify(sample)
        for disk in disks:
            self._refuse_if_unsafe(disk)
        if self._strictness:
            self._strictness.check_kind(sample.head, disks)
        if self._is_guest_data and not self._contents:
            return Findings(virtual_size=sample.length or None)
        if not self._contents and (mismatch := self._mismatch(sample.head, disks)):
            if self._rules.require_image_format_match:
                raise InvalidImageData(mismatch)
            LOG.warning("Accepted without a virtual size: %s", mismatch)
            return Findings()
        if self._strictness:
            self._strictness.check_end(sample, disks[0])
        if self._contents:
            return Findings()
        (disk,) = disks
        self._check_partition_table(disk)
        return Findings(virtual_size=self._virtual_size(disk, sample.length) or None)

    def _has_start(self) -> bool:
        """Return whether the head has arrived and, of a vhdx, the metadata that says whether it has a parent."""
        sampler = self._sampler
        return sampler.has_head and not (sampler.awaits_window and sampler.head_starts_with(b"vhdxfile"))

    def _refuse_by_start(self, sample: Sample) -> None:
        """Refuse the data now if nothing that follows could save it."""
        head = sample.head
        disk, *others = disks = identify(Sample(HEAD_SIZE, head, sample.window, b""))
        if not vmdk.has_footer(head):
            self._refuse_if_unsafe(disk)
        if self._strictness:
            self._strictness.check_kind(head, disks)
        may_be_fixed_vhd = self._declared == "vhd" and disk.format in ("raw", "gpt", "iso")
        is_mismatch = not (others or may_be_fixed_vhd or self._may_hold(disk.format))
        if is_mismatch and self._rules.require_image_format_match and not self._contents:
            raise InvalidImageData(self._other_format(head, disk, is_whole=False))

    def _refuse_if_unsafe(self, disk: Disk) -> None:
        if reason := disk.hazard or (None if self._is_guest_data else disk.unsupported):
            raise InvalidImageData(f"The {disk.format} disk {reason}.")
        allowed = [name.lower() for name in self._rules.vmdk_allowed_types]
        if disk.create_type and disk.create_type.lower() not in allowed and not self._is_guest_data:
            raise InvalidImageData(
                f"The vmdk disk has create type {disk.create_type}, which is not in vmdk_allowed_types."
            )

    def _mismatch(self, head: bytes, disks: Sequence[Disk]) -> str | None:
        disk, *others = disks
        if others:
            formats = " and ".join(each.format for each in disks)
            return f"The disk_format is {self._declared}, but the data has multiple formats: {formats}."
        if not self._may_hold(disk.format):
            return self._other_format(head, disk, is_whole=True)
        return f"The {disk.format} disk {disk.damage}." if disk.damage else None

    def _other_format(self, head: bytes, disk: Disk, *, is_whole: bool) -> str:
        what, remedy = disk.format, lookalikes.give(disk.format)
        if not head:
            what, remedy = "empty", "send the disk"
        elif disk.format == "raw" and (found := lookalikes.find(head, self._request)):
            what, remedy = found
        elif signatures.is_boot_file(head):
            what, remedy = "a kernel or a ramdisk", lookalikes.give("aki, ari or raw")
        elif disk.format in ("raw", "gpt", "luks"):
            what = {"gpt": "a raw disk with a partition table (mbr or gpt)"}.get(disk.format, disk.format)
            remedy = lookalikes.give("raw" if is_whole else "raw, or vhd if it is a fixed vhd")
            if self._declared == "vhd":
                remedy += ", unless it is a fixed vhd that is truncated and has lost its footer"
        return f"The disk_format {self._declared} does not match the data, which is {what}; {remedy}."

    def _may_hold(self, detected: str) -> bool:
        if self._declared in (detected, "raw"):
            return True
        if detected == "gpt":
            # A Linux kernel starts with a boot sector.
            return self._declared in ("aki", "ari")
        return detected == "raw" and self._declared not in ALL_FORMATS

    def _check_partition_table(self, disk: Disk) -> None:
        if not disk.table_fault or self._declared not in ("raw", "gpt"):
            return
        message = f"The {self._declared} disk {disk.table_fault}."
        if "mbr" not in self._rules.gpt_safety_checks_nonfatal:
            raise InvalidImageData(message)
        LOG.warning("Accepted under gpt_safety_checks_nonfatal: %s", message)

    def _virtual_size(self, disk: Disk, length: int) -> int:
        if self._declared == "raw":
            if disk.format not in ("raw", "gpt"):
                LOG.warning("Data declared as raw is %s", disk.format)
            return length
        if self._declared != disk.format:
            return 0
        if disk.virtual_size > MAX_VIRTUAL_SIZE:
            raise InvalidImageData(
                f"The {disk.format} disk has a virtual size of {disk.virtual_size} bytes; "
                f"the limit is {MAX_VIRTUAL_SIZE}."
            )
        return disk.virtual_size
