"""What the usual tools write is accepted, with the size that they report."""

import struct
import subprocess

import pytest

from tests.plugins.inspectors import specimens
from tests.plugins.inspectors.specimens import guest, made, make, patched, size_by_qemu
from tests.support.disks import DISK_SIZE, MIB, convert, disk, noise, run
from tests.support.programs import need

pytestmark = pytest.mark.programs

FIXED = "subformat=fixed"
STREAM = "subformat=streamOptimized"
SECRET = "--object secret,id=key,data=word"
VARIANTS = {
    "qcow2": [
        "compat=0.10",
        "compat=0.10,cluster_size=512",
        "compat=1.1",
        *(f"cluster_size={1 << bits}" for bits in range(9, 22)),
        *(f"refcount_bits={1 << bits}" for bits in range(7)),
        *(f"preallocation={mode}" for mode in ("metadata", "falloc", "full")),
        "lazy_refcounts=on",
        "extended_l2=on",
        "extended_l2=on,cluster_size=16k,compression_type=zstd,lazy_refcounts=on",
    ],
    "vhd": ["", "force_size=on", FIXED, f"{FIXED},force_size=on"],
    "vhdx": ["", FIXED, "block_size=1M", "block_size=16M", "log_size=8M", "block_state_zero=off"],
    "vdi": ["", "static=on"],
    "vmdk": [
        "",
        STREAM,
        *(f"adapter_type={name}" for name in ("lsilogic", "buslogic", "legacyESX")),
        "hwversion=14",
        "compat6=on",
        "zeroed_grain=on",
        f"{STREAM},zeroed_grain=on,adapter_type=lsilogic",
    ],
}


@pytest.mark.parametrize(("fmt", "options"), [(fmt, each) for fmt in VARIANTS for each in VARIANTS[fmt]])
def test_every_variant_has_the_size_that_qemu_reports(inspect, fmt, options):
    data = convert(noise(MIB // 4).ljust(DISK_SIZE, b"\0"), fmt, options)

    assert inspect(data, fmt) == size_by_qemu(data, fmt)
    assert inspect(data, "raw", strict=False) == len(data)


@pytest.mark.parametrize(
    ("fmt", "arguments"),
    [
        *((fmt, "disk 0") for fmt in ("qcow2", "vpc", "vdi")),
        *((fmt, f"disk {size}") for fmt in ("qcow2", "vpc", "vhdx", "vdi", "vmdk") for size in (1, 1234567)),
        ("qcow2", "disk 64T"),
        ("qcow2", "-o cluster_size=2M disk 1E"),
        ("vpc", "disk 127G"),
        ("vpc", "disk 2040G"),
        ("vpc", "-o force_size=on disk 200G"),
        ("vpc", f"-o {FIXED} disk 1"),
        ("vhdx", "disk 8T"),
        ("vdi", "disk 2T"),
        ("vmdk", "disk 100G"),
    ],
)
def test_empty_odd_and_huge_sizes(inspect, tmp_path, fmt, arguments):
    data = make(f"qemu-img create -f {fmt} {arguments}", tmp_path)

    assert inspect(data, fmt.replace("vpc", "vhd")) == (size_by_qemu(data, fmt) or None)


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("qemu-img convert -c -O qcow2 base disk", id="zlib"),
        pytest.param("qemu-img convert -c -O qcow2 -o compression_type=zstd base disk", id="zstd"),
        pytest.param("cp base disk; qemu-img snapshot -c before disk", id="snapshot"),
        pytest.param("cp base disk; qemu-img bitmap --add disk changes", id="bitmap"),
        pytest.param("cp base disk; qemu-img amend -o compat=0.10 disk", id="downgraded"),
        pytest.param("qemu-img create -f qcow2 -b base -F qcow2 disk; qemu-img rebase -b '' disk", id="flattened"),
        pytest.param(
            f"qemu-img create -f qcow2 {SECRET} -o encrypt.format=aes,encrypt.key-secret=key disk 4M",
            id="AES",
        ),
    ],
)
def test_qcow2_with_a_history(inspect, tmp_path, script):
    (tmp_path / "base").write_bytes(disk())

    assert inspect(make(script, tmp_path), "qcow2") == DISK_SIZE


def test_qcow2_encrypted_with_luks(inspect, tmp_path):
    options = "encrypt.format=luks,encrypt.key-secret=key,encrypt.iter-time=1"
    command = [need("qemu-img"), "create", "-f", "qcow2", *SECRET.split(), "-o", options, "disk", "4M"]

    # qemu-img times its key derivation, and gives up whenever the CPU clock happens not to tick.
    assert any(subprocess.run(command, cwd=tmp_path).returncode == 0 for _ in range(50))

    assert inspect((tmp_path / "disk").read_bytes(), "qcow2") == DISK_SIZE


@pytest.mark.parametrize("options", ["subformat=monolithicSparse", STREAM])
@pytest.mark.parametrize("name", ["my disk.vmdk", "Größe 磁盘.vmdk", "a=b #1.vmdk", "parentCID=1.vmdk"])
def test_vmdk_may_have_any_file_name(inspect, tmp_path, options, name):
    run("qemu-img", "create", "-f", "vmdk", "-o", options, tmp_path / name, DISK_SIZE)

    assert inspect((tmp_path / name).read_bytes(), "vmdk") == DISK_SIZE


def test_vmdk_footer_overrides_the_header(inspect):
    data = specimens.with_vmdk_footer(sectors=4096)

    assert inspect(data, "vmdk") == size_by_qemu(data, "vmdk") == 2 * MIB


def test_resized_vhd_has_its_current_size(inspect):
    data = specimens.with_vhd_footer(disk("vhd", "force_size=on"), 40, struct.pack(">Q", MIB))

    assert inspect(data, "vhd") == size_by_qemu(data, "vhd") == DISK_SIZE


@pytest.mark.parametrize("content", ["MBR", "hybrid MBR", "FAT", "plain", "isohybrid GPT"])
@pytest.mark.parametrize(
    ("fmt", "options"),
    [
        ("qcow2", ""),
        ("qcow2", "cluster_size=512"),
        ("qcow2", "cluster_size=4k"),
        ("vhd", "force_size=on"),
        ("vhd", f"{FIXED},force_size=on"),
        ("vhdx", "block_size=1M"),
        ("vdi", "static=on"),
        ("vmdk", ""),
        ("vmdk", STREAM),
    ],
)
def test_guest_content_is_not_a_second_format(inspect, fmt, options, content):
    assert inspect(convert(guest(content), fmt, options), fmt) == len(guest(content))


@pytest.mark.parametrize(
    ("fmt", "options"),
    [
        *(("qcow2", f"cluster_size={size}") for size in (512, 1024, 2048, 4096)),
        ("vhd", "force_size=on"),
        ("vdi", ""),
        ("vdi", "static=on"),
    ],
)
def test_guest_data_in_the_place_of_an_iso_signature(inspect, fmt, options):
    assert inspect(specimens.with_iso_signature_in_guest_data(fmt, options), fmt) == MIB


@pytest.mark.parametrize("fmt", ["qcow2", "vdi", "vmdk"])
def test_guest_data_that_ends_in_a_vhd_footer(inspect, fmt):
    content = convert(noise(MIB - 512), "vhd", f"{FIXED},force_size=on")
    data = convert(content, fmt)
    assert data[-512:].startswith(b"conectix")

    assert inspect(data, fmt) == MIB


@pytest.mark.parametrize("name", specimens.PLAIN_ISOS | specimens.HYBRID_ISOS)
def test_iso(inspect, name):
    assert inspect(guest(name), "iso") == len(guest(name))
    assert inspect(guest(name), "raw", strict=name in specimens.HYBRID_ISOS) == len(guest(name))


def test_plain_iso_has_the_size_of_its_volume(inspect):
    assert inspect(guest("plain") + bytes(MIB), "iso") == len(guest("plain"))


@pytest.mark.parametrize("name", specimens.BARE_DISKS)
def test_raw_disk(inspect, name):
    assert inspect(guest(name), "raw") == len(guest(name))


@pytest.mark.parametrize("name", [b"NTFS    ", b"EXFAT   "])
def test_boot_sector_of_a_filesystem_is_not_a_partition_table(inspect, name):
    data = patched(patched(noise(MIB), 0, b"\xeb\x52\x90" + name), 510, b"\x55\xaa")

    assert inspect(data, "raw") == MIB


def test_protective_mbr_may_have_any_geometry(inspect):
    assert inspect(patched(guest("GPT by fdisk"), 447, b"\xfe\xff\xff"), "raw") == DISK_SIZE


def test_luks_disk_has_the_size_of_its_payload(inspect):
    header = struct.pack(">6sH96xI", b"LUKS\xba\xbe", 1, 4096)

    assert inspect(header.ljust(3 * MIB, b"\0"), "luks") == MIB


def test_without_strict_a_qcow2_is_judged_by_its_header_alone(inspect):
    assert inspect(made("qemu-img create -f qcow2 disk 10G")[:512], "qcow2", strict=False) == 10 << 30
