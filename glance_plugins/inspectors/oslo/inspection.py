"""The format rules: what may be stored under a declared disk format."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from oslo_utils.imageutils.format_inspector import ALL_FORMATS

from glance_core.errors import InvalidImageData
from glance_core.ports import Findings
from glance_plugins.inspectors.oslo import lookalikes
from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import identify, vhdx
from glance_plugins.inspectors.oslo.formats.qcow2_extent import Qcow2Extent
from glance_plugins.inspectors.oslo.sample import Sample, Sampler

LOG = logging.getLogger(__name__)

MAX_VIRTUAL_SIZE = 2**63 - 1  # The catalog's column is a signed 64-bit integer.


@dataclass(frozen=True, kw_only=True)
class Rules:
    require_image_format_match: bool
    strict: bool
    gpt_safety_checks_nonfatal: Sequence[str]
    vmdk_allowed_types: Sequence[str]


class DiskInspection:
    def __init__(self, declared: str, rules: Rules) -> None:
        self._declared = declared
        self._rules = rules
        self._sampler = Sampler(vhdx.locate_metadata)
        self._extent = Qcow2Extent() if rules.strict and declared == "qcow2" else None

    def feed(self, chunk: bytes | memoryview, /) -> None:
        self._sampler.feed(chunk)
        if self._extent:
            self._extent.feed(chunk)

    def finish(self) -> Findings:
        sample = self._sampler.sample()
        disks = identify(sample)
        for disk in disks:
            self._refuse_if_unsafe(disk)
        if self._rules.strict:
            self._refuse_if_unbootable(sample)
        if mismatch := self._mismatch(disks):
            if self._rules.require_image_format_match:
                raise InvalidImageData(mismatch)
            LOG.warning("Accepted without a virtual size: %s", mismatch)
            return Findings()
        (disk,) = disks
        self._check_partition_table(disk)
        return Findings(virtual_size=self._virtual_size(disk, sample.length) or None)

    def _refuse_if_unsafe(self, disk: Disk) -> None:
        if disk.hazard:
            raise InvalidImageData(f"The {disk.format} disk {disk.hazard}.")
        allowed = [name.lower() for name in self._rules.vmdk_allowed_types]
        if disk.create_type and disk.create_type.lower() not in allowed:
            raise InvalidImageData(
                f"The vmdk disk has create type {disk.create_type}, which is not in vmdk_allowed_types."
            )

    def _refuse_if_unbootable(self, sample: Sample) -> None:
        if self._declared == "raw" and (description := lookalikes.describe(sample.head)):
            raise InvalidImageData(f"The disk_format is raw, but the data is {description}.")
        if self._extent and (least := self._extent.least_length()) > sample.length:
            raise InvalidImageData(
                f"The qcow2 disk is truncated: it has {sample.length} bytes, and its tables need at least {least}."
            )

    def _mismatch(self, disks: Sequence[Disk]) -> str | None:
        disk, *others = disks
        if others:
            formats = " and ".join(each.format for each in disks)
            return f"The disk_format is {self._declared}, but the data has multiple formats: {formats}."
        if not self._may_hold(disk.format):
            return f"The disk_format {self._declared} does not match the data, which is {disk.format}."
        return f"The {disk.format} disk {disk.damage}." if disk.damage else None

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
