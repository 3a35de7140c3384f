"""Tells which formats a sample is in. Each module reads one format, and returns None for any other."""

from dataclasses import replace

from glance_plugins.archives import filesystems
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


def locate_window(head: bytes) -> int | None:
    """Return the offset of the one part, besides the head and the tail, that the data's format is judged by."""
    return vhdx.locate_metadata(head) or gpt.last_span(head).start


def _bare(sample: Sample) -> Disk:
    optical, partitioned = iso.read(sample), gpt.read(sample)
    if optical and partitioned:
        # A hybrid ISO is also written to disks, with the partitions that follow its volume. A partition that
        # covers the volume includes padding, which copies often lack.
        least_length = max(optical.least_length, gpt.end_of_partitions(sample.head, after=optical.least_length))
        size = max(optical.virtual_size, sample.length)
        return replace(optical, virtual_size=size, least_length=least_length, is_hybrid=True)
    if disk := optical or partitioned:
        return disk
    filesystem, last = filesystems.read(sample.head), gpt.last_partition(sample.head)
    # Either the file system or what looks like a table may be a leftover.
    least_length = min(filesystem.size, last.end if last else filesystem.size) if filesystem else 0
    return Disk("raw", sample.length, least_length=least_length)


def _rivals(sample: Sample, containers: list[Disk]) -> list[Disk]:
    """Return the other formats that a container's file is in, not counting what its guest wrote."""
    rivals = [gpt.read(sample)]
    if not any(disk.guest_data_at_iso_signature for disk in containers):
        rivals.append(iso.read(sample))
    if vhd.footer_spans_file(sample):
        rivals.append(vhd.read_fixed(sample))
    return [disk for disk in rivals if disk]
