"""The safety checks on data that is stored already, or is under a container format other than bare."""

import bz2
import gc
import gzip
import lzma
import threading

import pytest

from glance_core import PluginContext
from glance_core.errors import InvalidImageData
from glance_core.ports import Inspect
from glance_plugins.inspectors.oslo import OsloInspector, safety
from tests.plugins.inspectors.specimens import (
    guest,
    made,
    patched,
    with_descriptor,
    with_vhd_footer,
    with_vhdx_parent_locator,
    with_vmdk_footer,
)
from tests.support.archives import TAR_FLAVOURS, archived, tarred
from tests.support.disks import MIB, disk, noise

pytestmark = pytest.mark.programs

OVF = b'<?xml version="1.0"?>\n<Envelope/>\n'
ZIP64 = ("--format=zip", "--options=zip64")
DIFFERENCING = (4).to_bytes(4)


def overlay():
    return made("qemu-img create -f qcow2 -u -b base -F qcow2 disk 4M")


UNSAFE = {
    "qcow2 overlay": overlay,
    "qed": lambda: disk("qed"),
    "vmdk with a parent": lambda: with_descriptor(b"parentCID=ffffffff", b"parentCID=12345678"),
    "vmdk whose footer moves the descriptor": lambda: with_vmdk_footer(descriptor_sector=9),
    "vhdx with a parent": with_vhdx_parent_locator,
    "vhd with a parent in its footer": lambda: with_vhd_footer(disk("vhd"), 60, DIFFERENCING, at=[-512]),
}
PACKINGS = {
    "bare": ("bare", bytes),
    "docker": ("docker", bytes),
    "ami": ("ami", bytes),
    "ovf": ("ovf", bytes),
    "gzip": ("compressed", lambda data: gzip.compress(data, 1)),
    "gzip and a trailer": ("compressed", lambda data: gzip.compress(data, 1) + b"signature"),
    "ova": ("ova", lambda data: tarred({"vm.ovf": OVF, "first.vmdk": with_vmdk_footer(), "second": data})),
    "ova with a gzip member": ("ova", lambda data: tarred({"vm.ovf": OVF, "disk.gz": gzip.compress(data, 1)})),
    "zip": ("compressed", lambda data: archived({"notes": OVF, "disk": data}, "zip", "-1", "archive")),
    "streamed zip": ("compressed", lambda data: archived({"a": OVF, "disk": data}, "zip", "-0", "-fd", "archive")),
    "zip64": ("ovf", lambda data: archived({"a": noise(9), "disk": data}, "bsdtar", *ZIP64, "-cf", "archive")),
    "tar.gz": ("ovf", lambda data: gzip.compress(tarred({"vm.ovf": OVF, "disk": data}), 1)),
}


def sampled(data, disk_format, container_format="bare"):
    """Check stored data, and return the ranges that were read."""
    ranges = []

    def read(offset, length):
        ranges.append((offset, length))
        return data[offset : offset + length]

    request = Inspect(disk_format=disk_format, container_format=container_format, safety_only=True)
    OsloInspector(PluginContext.from_config()).check_safety(request, len(data), read)
    return ranges


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("kind", UNSAFE)
def test_an_unsafe_disk_is_refused_however_it_is_packed(inspect, kind, packing):
    container_format, pack = PACKINGS[packing]
    data, reason = pack(UNSAFE[kind]()), f"The {kind.split()[0]} disk"

    with pytest.raises(InvalidImageData, match=reason):
        inspect(data, kind.split()[0], container_format=container_format, safety_only=container_format == "bare")
    with pytest.raises(InvalidImageData, match=reason):
        sampled(data, "raw", container_format)


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize(
    "build",
    [disk, with_vmdk_footer, lambda: disk("vhd"), lambda: patched(guest("MBR"), 446, b"\x01"), bytes, lambda: OVF],
)
def test_safe_data_passes_whatever_its_format(inspect, build, packing):
    container_format, pack = PACKINGS[packing]
    data = pack(build())

    assert inspect(data, "iso", container_format=container_format, safety_only=True, strict=True) is None
    sampled(data, "iso", container_format)


@pytest.mark.parametrize("flavour", TAR_FLAVOURS)
def test_every_flavour_of_tar_is_opened(inspect, flavour):
    with pytest.raises(InvalidImageData, match=r"'disk'.* in the archive has a backing file"):
        inspect(tarred({"notes": OVF, "disk": overlay()}, TAR_FLAVOURS[flavour]), "qcow2", container_format="ova")


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress])
def test_other_compressors_are_opened(inspect, compress):
    with pytest.raises(InvalidImageData, match="backing file"):
        inspect(compress(overlay()), "qcow2", container_format="compressed", cuts=range(0, 200, 7))


def test_an_ova_may_hold_its_disk_in_chunks(inspect):
    def ova(data):
        return tarred({f"a.vmdk.{number:09}": data[number * MIB :][:MIB] for number in range(3)} | {"vm.mf": OVF})

    assert inspect(ova(with_vmdk_footer()), "vmdk", container_format="ova") is None
    with pytest.raises(InvalidImageData, match="footer"):
        inspect(ova(with_vmdk_footer(descriptor_sector=9)), "vmdk", container_format="ova")


def test_a_docker_archive_may_hold_any_file(inspect):
    assert inspect(tarred({"layer.tar": tarred({"disk": overlay()})}), "raw", container_format="docker") is None


def test_stored_data_is_read_only_where_its_format_calls_for_it():
    assert sampled(disk(), "qcow2") == sampled(noise(3 * MIB), "raw") == sampled(disk("vmdk"), "vmdk") == [(0, MIB)]
    assert sampled(noise(3 * MIB), "vhd") == [(0, MIB), (3 * MIB - 1536, 1536)]
    assert len(sampled(disk("vhdx", "block_size=1M"), "vhdx")) == 2
    assert len(sampled(tarred({"vm.ovf": OVF, "disk": noise(20 * MIB)}), "raw", "ova")) <= 3


def test_only_the_head_of_a_compressed_raw_disk_is_unpacked(inspect):
    assert inspect(bz2.compress(bytes(16 * MIB)) * 100_000, "raw", container_format="compressed") is None


def test_an_archive_that_cannot_be_checked_is_refused(inspect, monkeypatch):
    monkeypatch.setattr(safety, "FREE_UNPACKED_SIZE", MIB)
    nested = archive = tarred({"first": noise(2 * MIB), "second": overlay()})
    for _ in range(7):
        nested = gzip.compress(nested, 1)

    for data, reason in [
        (archive[:MIB], "truncated"),
        (patched(archive, 2 * MIB + 512, b"x"), "damaged"),
        (nested, "layers"),
        (bz2.compress(tarred({"zeros": bytes(16 * MIB)})), "times its size"),
    ]:
        with pytest.raises(InvalidImageData, match=reason):
            inspect(data, "raw", container_format="ova")


def test_an_inspection_that_is_dropped_leaves_no_thread(begin):
    before = set(threading.enumerate())
    inspection = begin("vmdk", "ova")
    inspection.feed(b"the start")
    (thread,) = set(threading.enumerate()) - before

    del inspection
    gc.collect()
    thread.join(5)

    assert not thread.is_alive()
