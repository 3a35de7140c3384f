"""Which data may stand under which declared format, and what the options change, with `strict` off."""

import struct
from functools import partial

import pytest

from glance_core.errors import InvalidImageData
from tests.plugins.inspectors.specimens import guest, made, patched, small_vhdx
from tests.support.disks import DISK_SIZE, MIB, convert, disk, noise

pytestmark = pytest.mark.programs

KERNEL = patched(noise(MIB), 510, b"\x55\xaa")


@pytest.fixture
def inspect(inspect):
    return partial(inspect, strict=False)


def over_an_iso(fmt, options=""):
    return patched(guest("plain"), 0, made(f"qemu-img create -f {fmt} {options} disk 4M")[:32768])


@pytest.mark.parametrize("size", [0, 1, 511, 512, MIB + 1])
@pytest.mark.parametrize("declared", ["raw", "ami", "aki", "ari", "ploop"])
def test_unrecognised_data_has_a_size_only_as_raw(inspect, declared, size):
    assert inspect(noise(size), declared) == (size if size and declared == "raw" else None)


@pytest.mark.parametrize("text", [b"QED", b"QFI\xfb", b"version=1\n" * 99, b"def createType(): pass\n" * 9])
def test_raw_data_that_only_resembles_a_format(inspect, text):
    assert inspect(text, "raw") == len(text)


@pytest.mark.parametrize(
    ("build", "declared", "reason"),
    [
        pytest.param(lambda: b"", "qcow2", "qcow2 .* empty", id="nothing"),
        pytest.param(lambda: noise(MIB), "vhd", "vhd .* raw", id="noise"),
        pytest.param(disk, "vmdk", "vmdk .* qcow2", id="another container"),
        pytest.param(disk, "aki", "aki .* qcow2", id="container as a kernel"),
        pytest.param(lambda: disk("vhd", "subformat=fixed"), "vhdx", "vhdx .* fixed vhd", id="fixed vhd"),
        pytest.param(lambda: guest("MBR"), "ami", "ami .* gpt", id="partitioned disk as ami"),
        pytest.param(lambda: guest("MBR"), "iso", "iso .* gpt", id="partitioned disk as iso"),
        pytest.param(lambda: guest("isohybrid MBR"), "qcow2", "qcow2 .* iso", id="hybrid iso"),
        pytest.param(lambda: disk()[:511], "qcow2", "qcow2 .* raw", id="part of a qcow2 header"),
        pytest.param(lambda: disk("vhd")[:511], "vhd", "inside its header", id="part of a vhd header"),
        pytest.param(lambda: disk("vhd", "subformat=fixed")[512:], "vhd", "vhd .* raw", id="short fixed vhd"),
        pytest.param(lambda: small_vhdx()[: 2 * MIB], "vhdx", "truncated", id="vhdx without metadata"),
        pytest.param(lambda: over_an_iso("qcow2"), "qcow2", "qcow2 and iso", id="qcow2 and iso"),
        pytest.param(lambda: over_an_iso("qcow2"), "iso", "qcow2 and iso", id="iso and qcow2"),
        pytest.param(lambda: over_an_iso("qcow2"), "raw", "qcow2 and iso", id="two formats as raw"),
        pytest.param(lambda: over_an_iso("qcow2", "-o cluster_size=512"), "qcow2", "and iso", id="small clusters, iso"),
        pytest.param(lambda: over_an_iso("vdi"), "vdi", "vdi and iso", id="vdi and iso"),
        pytest.param(lambda: over_an_iso("vpc"), "vhd", "vhd and iso", id="vhd and iso"),
        pytest.param(lambda: over_an_iso("vmdk"), "vmdk", "vmdk and iso", id="vmdk and iso"),
        pytest.param(lambda: patched(disk("vdi"), 0, b"conectix"), "vdi", "vhd and vdi", id="vhd and vdi"),
        pytest.param(lambda: patched(disk(), 510, b"\x55\xaa"), "qcow2", "qcow2 and gpt", id="qcow2 and gpt"),
        pytest.param(lambda: convert(disk(), "vhd", "subformat=fixed"), "vhd", "vhd .* qcow2", id="qcow2, fixed vhd"),
    ],
)
def test_mismatch_is_refused_unless_the_option_is_off(inspect, build, declared, reason):
    data = build()

    with pytest.raises(InvalidImageData, match=reason):
        inspect(data, declared)
    assert inspect(data, declared, require_image_format_match=False) is None


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda: patched(guest("MBR"), 446, b"\x01"), id="boot flag"),
        pytest.param(lambda: patched(guest("hybrid MBR"), 446, b"\x01"), id="boot flag before a GPT"),
        pytest.param(lambda: patched(guest("hybrid MBR"), 512, bytes(8)), id="hybrid MBR with no GPT"),
        pytest.param(lambda: patched(guest("GPT by fdisk"), 454, b"\x02"), id="GPT not in sector 1"),
        pytest.param(lambda: bytes(510) + b"\x55\xaa", id="signature alone"),
        pytest.param(lambda: convert(KERNEL, "vhd", "subformat=fixed"), id="with a vhd footer"),
    ],
)
def test_malformed_partition_table_is_refused_unless_nonfatal(inspect, build):
    data = build()

    with pytest.raises(InvalidImageData, match="mbr safety check"):
        inspect(data, "raw", require_image_format_match=False)
    assert inspect(data, "raw", gpt_safety_checks_nonfatal="mbr") == len(data)


@pytest.mark.parametrize("declared", ["aki", "ari"])
def test_kernel_may_start_with_a_boot_sector(inspect, declared):
    assert inspect(KERNEL, declared) is None


@pytest.mark.parametrize("allowed", ["", "streamOptimized"])
def test_vmdk_create_type_must_be_allowed(inspect, allowed):
    with pytest.raises(InvalidImageData, match="monolithicSparse, which is not in vmdk_allowed_types"):
        inspect(disk("vmdk"), "vmdk", vmdk_allowed_types=allowed)
    assert inspect(disk("vmdk"), "vmdk", vmdk_allowed_types="monolithicsparse") == DISK_SIZE


def test_virtual_size_must_fit_a_signed_64_bit_integer(inspect):
    largest = 2**63 - 1

    assert inspect(patched(disk(), 24, struct.pack(">Q", largest)), "qcow2") == largest
    with pytest.raises(InvalidImageData, match="virtual size"):
        inspect(patched(disk(), 24, struct.pack(">Q", largest + 1)), "qcow2")
    with pytest.raises(InvalidImageData, match="virtual size"):
        inspect(patched(disk("vmdk"), 12, struct.pack("<Q", 2**54)), "vmdk")
