"""Disks for the inspector's tests: made by the real tools, and patched into what those cannot write."""

import json
import shlex
import struct
import tempfile
from functools import cache
from pathlib import Path
from uuid import UUID

from tests.support.disks import DISK_SIZE, MIB, convert, disk, noise, run
from tests.support.programs import absent

ISO_SIGNATURE = slice(32769, 32774)
ISOLINUX = Path("/usr/lib/ISOLINUX")
XORRISO = "xorriso -as mkisofs -o disk"
BOOTABLE = "-b isolinux.bin -c boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table"
HYBRID = f"{XORRISO} {BOOTABLE} -isohybrid-mbr {ISOLINUX}/isohdpfx.bin"
BLANK = "truncate -s 4M disk"

PLAIN_ISOS = {
    "plain": f"{XORRISO} tree",
    "bootable": f"{XORRISO} {BOOTABLE} tree",
    "UDF bridge": "genisoimage -udf -o disk tree",
    "UDF": f"{BLANK}; mkudffs -m dvd -b 2048 disk",
    "UDF with 4 KiB blocks": f"{BLANK}; mkudffs -b 4096 disk",
}
HYBRID_ISOS = {
    "isohybrid MBR": f"{HYBRID} tree",
    "isohybrid afterwards": f"{XORRISO} {BOOTABLE} tree; isohybrid disk",
    "isohybrid GPT": f"{HYBRID} -eltorito-alt-boot -e efi.img -no-emul-boot -isohybrid-gpt-basdat tree",
    "appended EFI partition": f"{XORRISO} -append_partition 2 0xef tree/efi.img tree",
    "appended as GPT": f"{XORRISO} -append_partition 2 0xef tree/efi.img -appended_part_as_gpt tree",
}
BARE_DISKS = {
    "no table": BLANK,
    "MBR": f"{BLANK}; sfdisk disk < 'label: dos\n,,83,*'",
    "MBR without partitions": f"{BLANK}; sfdisk disk < 'label: dos'",
    "GPT by fdisk": f"{BLANK}; sfdisk disk < 'label: gpt\n,,L'",
    "GPT by gdisk": f"{BLANK}; sgdisk -n 1:0:0 disk",
    "GPT with 4 KiB sectors": f"{BLANK}; fdisk -b 4096 disk < 'g\nw'",
    "hybrid MBR": f"{BLANK}; sgdisk -n 1:0:+1M -n 2:0:0 -h 1:2 disk",
    "FAT": f"{BLANK}; mkfs.fat disk",
    "FAT with one table": f"{BLANK}; mkfs.fat -f 1 disk",
    "FAT floppy": "mkfs.fat -C disk 1440",
}


def make(script, folder):
    """Run commands, separated by semicolons, that write `disk`. What follows `<` is a command's input."""
    for command in script.split(";"):
        command, _, stdin = command.partition(" < ")
        run(*shlex.split(command), cwd=folder, stdin=stdin.strip("'") + "\n")
    return Path(folder, "disk").read_bytes()


@cache
def made(script):
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder, "tree")
        tree.mkdir()
        (tree / "efi.img").write_bytes(noise(MIB // 2))
        if "isolinux" in script:
            if not ISOLINUX.exists():
                absent("isolinux")
            (tree / "isolinux.bin").write_bytes((ISOLINUX / "isolinux.bin").read_bytes())
        return make(script, folder)


def guest(name):
    return made((PLAIN_ISOS | HYBRID_ISOS | BARE_DISKS)[name])


def size_by_qemu(data, fmt):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        report = run("qemu-img", "info", "--output=json", "-f", "vpc" if fmt == "vhd" else fmt, file.name)
    return json.loads(report)["virtual-size"]


def patched(data, offset, new):
    offset %= len(data)
    return data[:offset] + new + data[offset + len(new) :]


def with_descriptor(old, new):
    data = disk("vmdk")
    descriptor = data[512 : 21 * 512]
    assert old in descriptor
    return patched(data, 512, descriptor.replace(old, new).ljust(20 * 512, b"\0")[: 20 * 512])


def with_vmdk_footer(sectors=DISK_SIZE // 512, descriptor_sector=1):
    """Return a streamOptimized disk as VMware writes it, whose real header comes last."""
    data = disk("vmdk", "subformat=streamOptimized")
    footer = patched(data[:512], 12, struct.pack("<Q", sectors))
    footer = patched(footer, 28, struct.pack("<Q", descriptor_sector))
    marker = struct.pack("<QII496x", 1, 0, 3)
    return patched(data, 56, b"\xff" * 8) + marker + footer + bytes(512)


def with_vhd_footer(data, offset, new, *, at=(0, -512)):
    for start in at:
        footer = patched(patched(data[start:][:512], offset, new), 64, bytes(4))
        data = patched(data, start, patched(footer, 64, struct.pack(">I", ~sum(footer) & 0xFFFFFFFF)))
    return data


def small_vhdx():
    return disk("vhdx", "block_size=1M")


def vhdx_metadata():
    return small_vhdx().index(b"metadata")


def with_vhdx_parent_locator():
    """Turn the last metadata item into a parent locator."""
    locator = UUID("a8d35f2d-b30b-454d-abf7-d3d84834ab0c").bytes_le
    return patched(small_vhdx(), vhdx_metadata() + 5 * 32, locator)


def with_iso_signature_in_guest_data(fmt, options):
    """Return a disk whose guest wrote the start of an ISO just where the file would have its own."""
    content = noise(MIB)
    landmark = convert(content, fmt, options)[32768:][:64]
    data = convert(patched(content, content.index(landmark), guest("plain")[32768:][:2048]), fmt, options)
    assert data[ISO_SIGNATURE] == b"CD001"
    return data
