"""What the default rules refuse because it cannot boot, and what they must leave possible."""

import gzip
import struct

import pytest

from glance_core.errors import InvalidImageData
from tests.plugins.inspectors import specimens
from tests.plugins.inspectors.specimens import BLANK, guest, made, patched
from tests.support.archives import RAMDISK_PACKINGS, TAR_FLAVOURS, archived, piped, ramdisk, tarred
from tests.support.disks import MIB, convert, disk, noise

pytestmark = pytest.mark.programs

STREAM = "subformat=streamOptimized"
FILESYSTEMS = {
    "ext2": f"{BLANK}; mkfs.ext2 -qF disk",
    "ext4": f"{BLANK}; mkfs.ext4 -qF -b 4096 -O 64bit disk",
    "Btrfs": "truncate -s 16M disk; mkfs.btrfs -q --mixed disk",
    "MINIX 1": f"{BLANK}; mkfs.minix -1 disk",
    "MINIX 2": f"{BLANK}; mkfs.minix -2 disk",
    "MINIX 3": f"{BLANK}; mkfs.minix -3 disk",
    "cramfs": "mkfs.cramfs -p tree disk",
    "FAT": f"{BLANK}; mkfs.fat disk",
    "SquashFS": "mksquashfs tree disk -nopad",
}
KERNELS = {
    "x86": patched(patched(noise(MIB), 0x1FE, b"\x55\xaa"), 0x202, b"HdrS"),
    "arm64": patched(noise(MIB), 0x38, b"ARMd"),
    "arm": patched(noise(MIB), 0x24, struct.pack("<I", 0x016F2818)),
    "RISC-V": patched(noise(MIB), 0x38, b"RSC\x05"),
    "s390x": patched(noise(MIB), 0x10008, b"S390EP"),
    "POWER": b"\x7fELF" + noise(MIB),
    "EFI": patched(b"MZ".ljust(60, b"\0") + b"\x40\0\0\0PE\0\0" + noise(MIB), 0x1FE, b"\x55\xaa"),
}


def refusal(inspect, data, disk_format, **options):
    with pytest.raises(InvalidImageData) as caught:
        inspect(data, disk_format, **options)
    return str(caught.value)


@pytest.mark.parametrize("container_format", ["bare", "ovf"])
@pytest.mark.parametrize(
    ("fmt", "options"),
    [("qcow2", ""), ("vmdk", ""), ("vmdk", STREAM), ("vdi", ""), ("vhd", ""), ("vhd", "subformat=fixed"), ("vhdx", "")],
)
def test_a_disk_declared_raw_is_refused_with_the_format_to_give(inspect, fmt, options, container_format):
    data = disk(fmt, options)

    assert f"--disk-format {fmt}." in refusal(inspect, data, "raw", container_format=container_format)
    assert inspect(data, "raw", from_service=True) == len(data)


def test_an_iso_declared_raw_is_refused_unless_it_boots_from_a_disk(inspect):
    assert "--disk-format iso" in refusal(inspect, guest("plain"), "raw")
    assert inspect(guest("isohybrid MBR"), "raw")


@pytest.mark.parametrize(
    ("build", "what"),
    [
        *(
            (lambda flavour=flavour: tarred({"a": disk()}, flavour), "a tar archive;")
            for flavour in TAR_FLAVOURS.values()
        ),
        (lambda: tarred({"a": disk()}, "-z"), "a tar archive compressed with gzip"),
        (lambda: piped("lz4", disk()), "compressed with lz4"),
        (lambda: piped("lz4 -l", disk()), "compressed with lz4"),
        (lambda: piped("lzop", disk()), "compressed with lzop"),
        (lambda: archived({"a": noise(99)}, "7z", "a", "archive.7z"), "compressed with 7z"),
        (lambda: archived({"a": noise(99)}, "bsdtar", "--format=odc", "-cf", "archive"), "a cpio archive"),
        (lambda: archived({"a": noise(99)}, "bsdtar", "--format=bin", "-cf", "archive"), "a cpio archive"),
        (lambda: archived({"a": noise(99)}, "bsdtar", "--format=xar", "-cf", "archive"), "a xar archive"),
    ],
)
@pytest.mark.parametrize("declared", ["raw", "qcow2", "vhd", "ami"])
def test_an_archive_is_refused_as_what_it_is(inspect, build, what, declared):
    message = refusal(inspect, build(), declared)

    assert what in message
    assert "unpack it" in message


@pytest.mark.parametrize(
    "text",
    [
        b'{"message":"no"}',
        b'[{"id": 1}]',
        b"404: Not Found",
        b"Access Denied\n",
        b"<Message>no</Message>",
        b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0123abcd" * 8 + b"\nsize 12\n",
        b"d41d8cd98f00b204e9800998ecf8427e\n",
        b"#!/bin/sh\necho hi\n",
        "Diese Datei ist nicht länger verfügbar, tut uns leid.".encode("latin-1"),
        "此文件已被删除\r\n请联系管理员".encode(),
        "The first line\r\nThe second".encode("utf-16"),
        "The first line of it\r\nThe second".encode("utf-16le"),
        pytest.param("Файл удалён, ищите в архиве.\n".encode("cp1251") * 8, id="Cyrillic code page"),
        pytest.param(b"A line of a log.\n" * 100_000, id="long"),
    ],
)
@pytest.mark.parametrize(
    ("declared", "container"), [("raw", "bare"), ("qcow2", "bare"), ("aki", "aki"), ("vmdk", "ova")]
)
def test_a_text_document_is_refused(inspect, text, declared, container):
    assert "text document" in refusal(inspect, text, declared, container_format=container)


@pytest.mark.parametrize(
    "data", [b"", b"data", b"a disk", b"hello, world\n", b"*" * 5120, b"image data" * 999, bytes(999), b"\xff" * 999]
)
def test_a_placeholder_is_a_raw_disk(inspect, data):
    assert inspect(data, "raw") == (len(data) or None)


def test_random_bytes_are_a_raw_disk(inspect):
    assert all(inspect(noise(size, seed), "raw") for size in (10, 100, 1024) for seed in range(300))


@pytest.mark.parametrize(
    ("build", "declared"),
    [
        (disk, "raw"),
        (disk, "vmdk"),
        (lambda: guest("MBR"), "qcow2"),
        (lambda: gzip.compress(noise(2 * MIB)), "raw"),
        (lambda: gzip.compress(noise(2 * MIB)), "vhd"),
        (specimens.with_vmdk_footer, "qcow2"),
        (lambda: made("qemu-img create -f qcow2 -u -b base -F qcow2 disk 4M").ljust(MIB, b"\0"), "qcow2"),
    ],
)
def test_the_refusal_comes_with_the_first_mebibyte(begin, build, declared):
    with pytest.raises(InvalidImageData):
        begin(declared).feed(build()[:MIB])


WHOLE = {
    **{
        f"{fmt} {options}": (fmt, lambda fmt=fmt, options=options: convert(noise(3 * MIB + 512), fmt, options))
        for fmt, options in [
            *(("vmdk", each) for each in ("", STREAM, "zeroed_grain=on")),
            *(("vdi", each) for each in ("", "static=on")),
            *(("vhd", each) for each in ("", "subformat=fixed")),
            *(("vhdx", each) for each in ("block_size=1M", "", "subformat=fixed,block_size=1M")),
        ]
    },
    "ploop": ("ploop", lambda: convert(noise(3 * MIB + 512), "parallels")),
    "vmdk with a footer": ("vmdk", specimens.with_vmdk_footer),
    "vmdk with tables past the head": (
        "vmdk",
        lambda: made("qemu-img create -f vmdk disk 20G; qemu-io -c 'write 19G 128k' disk"),
    ),
    "vhdx with many blocks": (
        "vhdx",
        lambda: made("qemu-img create -f vhdx -o block_size=1M disk 20G; qemu-io -c 'write 20479M 1M' disk"),
    ),
    **{name: ("raw", lambda script=script: made(script)) for name, script in FILESYSTEMS.items()},
    **{
        name: ("raw", lambda name=name: guest(name))
        for name in ("MBR", "GPT by fdisk", "GPT by gdisk", "GPT with 4 KiB sectors", "hybrid MBR")
    },
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_disk_that_records_its_extent_is_accepted_only_whole(inspect, kind):
    declared, build = WHOLE[kind]
    data = build()
    # Its last block or sector may be padding.
    used = len(data.rstrip(b"\0")) if declared in ("vmdk", "vdi", "vhdx", "ploop") else len(data)

    assert inspect(data, declared, cuts=range(7, len(data), 65_537)) or declared == "ploop"
    for length in (used // 2, used - 70_000, used - 8):
        assert "truncated" in refusal(inspect, data[:length], declared)


@pytest.mark.parametrize("name", specimens.PLAIN_ISOS | specimens.HYBRID_ISOS)
def test_a_truncated_iso_is_refused(inspect, name):
    assert "truncated" in refusal(inspect, guest(name)[: len(guest(name)) // 2], "iso")


@pytest.mark.parametrize("name", ["appended EFI partition", "appended as GPT"])
def test_an_iso_needs_the_partitions_that_follow_its_volume(inspect, name):
    data = guest(name)

    assert "truncated" in refusal(inspect, data[: data.rindex(noise(MIB // 2)) + 4096], "iso")


def test_a_hybrid_iso_may_lack_its_padding(inspect):
    unpadded = len(made(f"{specimens.XORRISO} {specimens.BOOTABLE} tree"))

    assert inspect(guest("isohybrid afterwards")[:unpadded], "iso") == unpadded


def test_a_truncated_xfs_is_refused(inspect):
    head = made("truncate -s 300M disk; mkfs.xfs -q disk; truncate -s 2M disk")

    assert f"at least {300 * MIB}" in refusal(inspect, head, "raw")


def test_a_last_partition_may_end_with_its_file_system(inspect):
    data = guest("MBR")[:MIB] + made(FILESYSTEMS["SquashFS"])
    data = patched(data, 454, struct.pack("<II", 2048, 200_000))

    assert inspect(data, "raw") == len(data)
    assert "truncated" in refusal(inspect, data[:-1], "raw")


def test_a_gpt_disk_may_be_built_without_its_backup_table(inspect):
    whole = made(f"{BLANK}; sgdisk -n 1:2048:+2M disk")
    unpadded = whole[:MIB] + made(FILESYSTEMS["SquashFS"])

    for data in (whole[: 3 * MIB], unpadded):
        assert inspect(data, "raw") == len(data)
        assert "truncated" in refusal(inspect, data[:-1], "raw")
    assert "truncated" in refusal(inspect, whole[: 3 * MIB + 512], "raw")


@pytest.mark.parametrize(
    ("build", "what"),
    [
        (lambda: b"d8:announce9:udp://a:14:infod6:pieces900:" + noise(900), "a torrent file"),
        (lambda: b"\x89PNG\r\n\x1a\n" + noise(900), "a picture"),
        (lambda: b"\x3a\xff\x26\xed\x01\0" + noise(900), "an Android sparse image"),
        (lambda: noise(2 * MIB) + b"koly\0\0\0\x04".ljust(512, b"\0"), "dmg"),
        (lambda: KERNELS["POWER"] + piped("zip -q", disk()), "self-extracting zip"),
    ],
)
def test_other_files_that_are_taken_for_disks_are_named(inspect, build, what):
    assert what in refusal(inspect, build(), "raw")
    assert inspect(build(), "raw", strict=False)


def test_a_ploop_disk_is_not_called_raw(inspect):
    assert "--disk-format ploop" in refusal(inspect, disk("parallels"), "qcow2")


def test_random_bytes_behind_a_byte_order_mark_are_no_text(inspect):
    assert all(inspect(b"\xff\xfe" + noise(1022, seed), "raw") for seed in range(50))


def test_a_disk_may_be_longer_than_its_table_says(inspect):
    assert inspect(guest("GPT by gdisk") + bytes(MIB), "raw") == 5 * MIB


@pytest.mark.parametrize(
    "table", [noise(64), b"\xff" * 64, bytes(64), struct.pack("<B3xB3xII48x", 0x80, 0x83, 2048, 1 << 30)]
)
@pytest.mark.parametrize("name", ["ext2", "ext4", "Btrfs", "MINIX 1", "MINIX 3", "cramfs", "FAT", "x86", "EFI"])
def test_boot_code_may_hold_anything_where_an_mbr_has_its_table(inspect, name, table):
    data = patched(KERNELS.get(name) or made(FILESYSTEMS[name]), 446, table + b"\x55\xaa")

    assert inspect(data, "raw") == len(data)


@pytest.mark.parametrize("command", ["cat", "gzip", "zstd"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_accepted_packed_or_not(inspect, name, command):
    data = piped(command, KERNELS[name])

    assert inspect(data, "raw") == len(data)
    assert inspect(data, "aki", container_format="aki") is None
    assert "a kernel or a ramdisk" in refusal(inspect, data, "qcow2")


@pytest.mark.parametrize("command", RAMDISK_PACKINGS)
def test_a_ramdisk_is_accepted_however_it_is_packed(inspect, command):
    assert inspect(ramdisk(command), "raw") == len(ramdisk(command))


def test_a_ramdisk_may_be_a_compressed_file_system_but_no_archive(inspect):
    assert inspect(gzip.compress(made(FILESYSTEMS["ext2"])), "ari", container_format="ari") is None
    assert "tar archive" in refusal(inspect, tarred({"initrd": ramdisk("cat")}, "-z"), "ari", container_format="ari")


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda: guest("GPT by gdisk")[:MIB], id="a table for a larger disk"),
        pytest.param(lambda: patched(guest("MBR"), 446, b"\x01"), id="a malformed table"),
        pytest.param(lambda: b"LUKS\xba\xbe\0\2" + noise(2 * MIB), id="LUKS 2"),
        pytest.param(lambda: tarred({"backup": noise(2 * MIB)}), id="a tar"),
        pytest.param(lambda: patched(disk(), 510, b"\x55\xaa"), id="two formats"),
    ],
)
def test_a_service_may_send_whatever_a_guest_wrote(inspect, build):
    assert refusal(inspect, build(), "raw")
    assert inspect(build(), "raw", from_service=True) == len(build())


def test_a_services_qcow2_must_be_whole(inspect):
    assert "truncated" in refusal(inspect, disk()[:MIB], "qcow2", from_service=True)
