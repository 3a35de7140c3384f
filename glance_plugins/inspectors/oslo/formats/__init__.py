"""Tells which formats a sample is in. Each module reads one format, and returns None for any other."""

from dataclasses import replace

from glance_plugins.inspectors.oslo.disk import Disk
from glance_plugins.inspectors.oslo.formats import gpt, iso, luks, qcow2, qed, vdi, vhd, vhdx, vmdk
from glance_plugins.inspectors.oslo.sample import Sample

CONTAINER_READERS = (qcow2.read, qed.read, vhd.read, vhdx.read, vmdk.read, vdi.read, luks.read)


def identify(sample: Sample) -> list[Disk]:
    """Return the sample's format, or several if different programs would read it differently."""
    containers = [disk for read in CONTAINER_READERS if (disk := read(sample))]
    if containers:
        return containers + _rivals(sample, containers)
    bare = _bare(sample)
    if fixed := vhd.read_fixed(sample):
        return [replace(fixed, table_fault=bare.table_fault)]
    return [bare]


def needs_tail(head: bytes) -> bool:
    """Return whether the data starts as a disk whose footer overrules its header."""
    return head.startswith(b"conectix") or vmdk.has_footer(head)


def _bare(sample: Sample) -> Disk:
    optical, partitioned = iso.read(sample), gpt.read(sample)
    if optical and partitioned:
        # A hybrid ISO is also written to disks, with the partitions that follow its volume.
        return replace(optical, virtual_size=max(optical.virtual_size, sample.length))
    return optical or partitioned or Disk("raw", sample.length)


def _rivals(sample: Sample, containers: list[Disk]) -> list[Disk]:
    """Return the other formats that a container's file is in, not counting what its guest wrote."""
    rivals = [gpt.read(sample)]
    if not any(disk.guest_data_at_iso_signature for disk in containers):
        rivals.append(iso.read(sample))
    if vhd.footer_spans_file(sample):
        rivals.append(vhd.read_fixed(sample))
    return [disk for disk in rivals if disk]
