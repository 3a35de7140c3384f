"""A disk that points at other files is refused with the reason, whatever is declared or configured."""

import re
import struct

import pytest

from glance_core.errors import InvalidImageData
from tests.plugins.inspectors import specimens
from tests.plugins.inspectors.specimens import made, patched, small_vhdx, with_descriptor, with_vhd_footer
from tests.support.disks import disk

pytestmark = pytest.mark.programs

DIFFERENCING_VHD = struct.pack(">I", 4)


def create(fmt, options, then=""):
    base = f"qemu-img create -f {fmt} base 4M"
    return made(f"{base}; qemu-img create -f {fmt} -o {options} disk 4M{then}")


def backed(fmt, options=""):
    return create(fmt, f"backing_file=base,backing_fmt={fmt}{options}")


def flat():
    return create("vmdk", "subformat=monolithicFlat")


def data_file():
    return create("qcow2", "data_file=data")


UNSAFE = {
    "qcow2 with a backing file": (lambda: backed("qcow2"), "backing file"),
    "qcow2 0.10 with a backing file": (lambda: backed("qcow2", ",compat=0.10"), "backing file"),
    "qcow2 extended with a backing file": (lambda: backed("qcow2", ",extended_l2=on"), "backing file"),
    "qcow2 cut short with a backing file": (lambda: backed("qcow2")[:200], "backing file"),
    "qcow2 with a data file": (data_file, "external data file"),
    "qcow2 with a raw data file": (lambda: create("qcow2", "data_file=d,data_file_raw=on"), "data file"),
    "qcow2 with a data file and no flag": (lambda: patched(data_file(), 79, b"\0"), "data file"),
    "qcow2 with the flag and no name": (lambda: patched(disk(), 79, b"\x04"), "data file"),
    "qcow2 with the next feature": (lambda: patched(disk(), 79, b"\x20"), "unknown incompatible"),
    "qcow2 with the last feature": (lambda: patched(disk(), 72, b"\x80"), "unknown incompatible"),
    "qcow2 of version 4": (lambda: patched(disk(), 7, b"\x04"), "version 4"),
    "qcow2 of version 1": (lambda: disk("qcow"), "version 1"),
    "qed": (lambda: disk("qed"), "qed .* never allowed"),
    "vmdk flat": (flat, "descriptor file"),
    "vmdk split flat": (lambda: create("vmdk", "subformat=twoGbMaxExtentFlat"), "descriptor file"),
    "vmdk split sparse": (lambda: create("vmdk", "subformat=twoGbMaxExtentSparse"), "descriptor file"),
    "vmdk descriptor after comments": (lambda: "# é\n".encode() * 150_000 + flat(), "descriptor file"),
    "vmdk descriptor, loosely written": (lambda: flat().replace(b'Type="', b"Type  "), "descriptor file"),
    "vmdk descriptor that claims one file": (
        lambda: flat().replace(b"monolithicFlat", b"monolithicSparse"),
        "descriptor file",
    ),
    "vmdk extent of a split disk": (
        lambda: create("vmdk", "subformat=twoGbMaxExtentSparse", "; cp disk-s001 disk"),
        "one extent",
    ),
    "vmdk extent for ESX": (lambda: patched(disk("vmdk"), 0, b"COWD"), "extent"),
    "vmdk with a parent": (lambda: backed("vmdk"), "parent link"),
    "vmdk stream with a parent": (lambda: backed("vmdk", ",subformat=streamOptimized"), "parent link"),
    "vmdk with a parent id": (lambda: with_descriptor(b"=ffffffff", b"=12345678"), "parent link"),
    "vmdk with a parent in a comment": (
        lambda: with_descriptor(b"#DDB", b'#parentFileNameHint="base"'),
        "parent link",
    ),
    "vmdk of a flat type": (lambda: with_descriptor(b"Sparse", b"Flat"), "create type monolithicflat"),
    "vmdk with a flat extent": (lambda: with_descriptor(b"SPARSE", b"FLAT"), "extents in other files"),
    "vmdk with two extents": (lambda: with_descriptor(b"#DDB", b'RW 8 SPARSE "b"'), "extents in other files"),
    "vmdk with a path": (lambda: with_descriptor(b'"disk"', b'"../disk"'), "unsafe descriptor"),
    "vmdk without capacity": (lambda: patched(disk("vmdk"), 12, bytes(8)), "no capacity"),
    "vmdk with its descriptor elsewhere": (lambda: patched(disk("vmdk"), 28, b"\x02"), "misplaced"),
    "vmdk with a second descriptor": (lambda: specimens.with_vmdk_footer(descriptor_sector=9), "footer"),
    "vhd differencing": (lambda: with_vhd_footer(disk("vhd"), 60, DIFFERENCING_VHD), "differencing"),
    "vhd differencing by its copy": (
        lambda: with_vhd_footer(disk("vhd"), 60, DIFFERENCING_VHD, at=[0]),
        "differencing",
    ),
    "vhd differencing by its footer": (
        lambda: with_vhd_footer(disk("vhd"), 60, DIFFERENCING_VHD, at=[-512]),
        "differencing",
    ),
    "vhd differencing with no copy": (
        lambda: with_vhd_footer(disk("vhd", "subformat=fixed"), 60, DIFFERENCING_VHD, at=[-512]),
        "differencing",
    ),
    "vhdx with the parent flag": (
        lambda: patched(small_vhdx(), specimens.vhdx_metadata() + 0x10004, b"\x02"),
        "differencing",
    ),
    "vhdx with a parent locator": (specimens.with_vhdx_parent_locator, "differencing"),
    "vhdx whose region tables disagree": (lambda: patched(small_vhdx(), 0x40042, b"\x50"), "metadata region"),
    "vdi differencing": (lambda: patched(disk("vdi"), 0x4C, b"\x04"), "differencing"),
    "vdi linked to a parent": (lambda: patched(disk("vdi"), 0x1A8, b"\x01"), "differencing"),
}


@pytest.mark.parametrize("name", UNSAFE)
def test_refused_with_the_reason(inspect, name):
    build, reason = UNSAFE[name]
    data = build()
    own = name.split()[0]

    for declared in (own, "raw", "ami", "ploop", "iso"):
        for must_match in (True, False):
            # The wrong format may show before a footer does.
            is_early = must_match and declared != own and re.search("footer|second descriptor|no copy", name)
            with pytest.raises(InvalidImageData, match=f"{reason}|disk_format" if is_early else reason):
                inspect(data, declared, require_image_format_match=must_match)
    with pytest.raises(InvalidImageData, match=reason):
        inspect(data, "raw", from_service=True)


def test_a_second_format_does_not_hide_the_reason(inspect):
    data = patched(specimens.guest("plain"), 0, backed("qcow2")[:1024])

    with pytest.raises(InvalidImageData, match="backing file"):
        inspect(data, "iso", require_image_format_match=False)


def test_no_option_allows_a_vmdk_of_several_files(inspect):
    with pytest.raises(InvalidImageData, match="descriptor file"):
        inspect(flat(), "vmdk", vmdk_allowed_types="monolithicFlat")
