import io
import struct
import subprocess
import tarfile
import tempfile
import tracemalloc
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from glance_core import Caller
from glance_core.errors import Conflict
from glance_core.ports import Payload
from glance_plugins.imports.decompression import Decompression
from tests.plugins.inspectors.specimens import guest, made
from tests.support.archives import RAMDISK_PACKINGS, TAR_FLAVOURS, archived, piped, ramdisk, tarred
from tests.support.config import data_files, open_glance
from tests.support.disks import MIB, disk, noise, run
from tests.support.programs import need

pytestmark = pytest.mark.programs

CONFIG = {"DEFAULT": {"image_size_cap": 8 * MIB}}
CONTENT = noise(200_000) + bytes(2 * MIB) + b"the end"
NOTES = b"Log in as debian.\nThere is no password.\n"
TOOLS = ("gzip", "xz", "zstd", "bzip2", "lz4")
MEMBER = Caller(project_id="p1", roles={"member", "reader"})


def zipped(options="", files=None):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files or {"disk": CONTENT}).items():
            path = Path(folder, "tree", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, str) else path.write_bytes(content)
        subprocess.run([need("zip"), "-qr", *options.split(), "out.zip", "tree"], cwd=folder, check=True)
        return Path(folder, "out.zip").read_bytes()


def zipped_by_python(files, comment=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def by_7z(option):
    return archived({"disk": CONTENT}, "7z", "a", "-tzip", option, "archive.zip")


def packed(tool, content=CONTENT):
    return zipped(files={"disk": content}) if tool == "zip" else piped(f"{tool} -1", content)


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x55]) + data[offset + 1 :]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with open_glance(folder, CONFIG) as glance:
        yield SimpleNamespace(session=glance.acting_as(MEMBER), folder=folder)


def run_import(site, data, **formats):
    image = site.session.images.create(**{"disk_format": "raw", "container_format": "bare", **formats})
    site.session.imports.stage(image.id, data)
    task = site.session.tasks.wait(site.session.imports.start(image.id, "glance-direct").id, 60)
    return site.session.images.get(image.id), task


def stored(site, data, **formats):
    before = data_files(site.folder)
    image, task = run_import(site, data, **formats)
    assert (image.status, task.message) == ("active", "")
    (file,) = data_files(site.folder) - before
    assert image.size == file.stat().st_size
    return file.read_bytes()


def refusal(site, data, **formats):
    before = data_files(site.folder)
    image, task = run_import(site, data, **formats)
    assert (image.status, task.status) == ("queued", "failure")
    assert data_files(site.folder) == before
    assert str(site.folder) not in task.message
    return task.message


@pytest.mark.parametrize(
    "command",
    [
        *TOOLS,
        "xz -9e",
        "xz -T2 --block-size=300000 --check=sha256",
        "zstd --ultra -22 --zstd=chainLog=16,hashLog=16",  # its window, without its 640 MiB of search tables
        "zstd --long=28",
        "pzstd -p2",
        "xz --format=lzma",
        "lz4 -l",
        "lz4 -9 -B4 -BD -BX",
        "lz4 --no-frame-crc",
        "zip -q",  # into a pipe: with a data descriptor
    ],
)
def test_output_of_a_tool_is_unpacked(site, command):
    assert stored(site, piped(command, CONTENT)) == CONTENT


@pytest.mark.parametrize("tool", TOOLS)
def test_members_are_joined(site, tool):
    members = [packed(tool, part) for part in (b"", CONTENT[:1000], b"", CONTENT[1000:])]

    assert stored(site, b"".join(members) + bytes(4) + packed(tool, b"more")) == CONTENT + b"more"


@pytest.mark.parametrize("tool", [*TOOLS, "zip"])
@pytest.mark.parametrize("zeros", [1, MIB + 3])
def test_zero_padding_is_ignored(site, tool, zeros):
    assert stored(site, packed(tool) + bytes(zeros)) == CONTENT


ZIPS = {
    "stored": lambda: zipped("-0"),
    "zip64": lambda: zipped("-fz"),
    "bzip2": lambda: zipped("-Z bzip2"),
    "LZMA": lambda: by_7z("-mm=LZMA"),
    "LZMA with no end marker": lambda: by_7z("-mm=LZMA:eos=off"),
    "xz": lambda: by_7z("-mm=xz"),
    "by libarchive": lambda: archived({"disk": CONTENT}, "bsdtar", "--format=zip", "--options=zip64", "-cf", "archive"),
    "beside notes and a link": lambda: zipped("-y", {"README": NOTES, "disk": CONTENT, "latest": "disk"}),
    "data descriptor": lambda: zipped("-fd"),
    "meant to be split": lambda: zipped("-s 100m"),
    "from macOS": lambda: zipped_by_python({"a/": "", "a/.DS_Store": "x", "a/d": CONTENT, "__MACOSX/a/._d": "x"}),
    "comment": lambda: zipped_by_python({"disk": CONTENT}, b"nightly build"),
    "name that leaves the folder": lambda: zipped_by_python({"../store1/disk": CONTENT}),
}


@pytest.mark.parametrize("kind", ZIPS)
def test_one_file_of_a_zip_is_unpacked(site, kind):
    assert stored(site, ZIPS[kind]()) == CONTENT


@pytest.mark.parametrize("data", [CONTENT, b"\x1f", b"BZh9 is how this text starts"], ids=["disk", "short", "text"])
def test_other_data_passes_through(site, data):
    assert stored(site, data) == data


def test_compressed_container_is_left_alone(site):
    assert stored(site, packed("gzip"), container_format="compressed") == packed("gzip")


def test_unpacked_data_is_inspected(site):
    image, _ = run_import(site, packed("zstd", disk()), disk_format="qcow2")

    assert (image.size, image.virtual_size) == (len(disk()), 4 * MIB)


@pytest.mark.parametrize("tool", [*TOOLS, "zip"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        pytest.param(lambda data: data[: len(data) // 2], "truncated", id="half"),
        pytest.param(lambda data: data[:-1], "truncated", id="last byte missing"),
        pytest.param(lambda data: flipped(data, 50_000), "damaged", id="flipped bits"),
        pytest.param(lambda data: data + b"<html>", "trailing garbage", id="garbage"),
        pytest.param(lambda data: data + bytes(MIB) + b"x", "trailing garbage", id="garbage after padding"),
    ],
)
def test_spoilt_archive_is_refused(site, tool, spoil, cause):
    message = refusal(site, spoil(packed(tool)))

    assert tool in message
    assert cause in message


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        pytest.param(lambda: zipped("-P secret"), "encrypted", id="encrypted"),
        pytest.param(lambda: zipped(files={"a": b"1", "b": b"2"}), "holds no disk", id="two files"),
        pytest.param(lambda: zipped_by_python({}), "holds no disk", id="empty"),
        pytest.param(lambda: zipped_by_python({f"{n:5000}/": "" for n in range(300)}), "too many", id="huge directory"),
        pytest.param(lambda: zipped() * 2, "several archives", id="two zips"),
        pytest.param(lambda: zipped("-y", {"link": "disk"}), "holds no disk", id="link"),
        pytest.param(lambda: by_7z("-mm=Deflate64"), "Deflate64", id="other method"),
        pytest.param(lambda: piped("zstd --long=29", CONTENT), "256 MiB", id="zstd window"),
        pytest.param(lambda: piped("xz --lzma2=preset=0,dict=384MiB", CONTENT), "256 MiB", id="xz dictionary"),
        pytest.param(lambda: b"\x20\x00-lh5-" + bytes(100), "LHA", id="LHA"),
    ],
)
def test_unusable_archive_is_refused(site, make, cause):
    assert cause in refusal(site, make())


@pytest.mark.parametrize("tool", [*TOOLS, "zip"])
def test_bomb_meets_the_size_cap(site, tool):
    assert "size cap" in refusal(site, packed(tool, bytes(9 * MIB)))


def test_unpacked_size_counts_against_the_quota(tmp_path):
    with open_glance(tmp_path, CONFIG | {"DEFAULT": {"user_storage_quota": MIB}}) as glance:
        assert "quota" in refusal(SimpleNamespace(session=glance.acting_as(MEMBER), folder=tmp_path), packed("gzip"))


def test_legacy_lz4_may_end_with_a_full_block(site):
    data = piped("lz4 -l", CONTENT.ljust(8 * MIB, b"\0"))

    assert stored(site, data) == CONTENT.ljust(8 * MIB, b"\0")
    assert "truncated" in refusal(site, data[:-1])


def fwtool_block(content, kind):
    return content + b"FWx0" + struct.pack(">IB3xI", zlib.crc32(content), kind, len(content) + 16)


METADATA, SIGNATURE = fwtool_block(bytes(8) + b'{"supported_devices":[]}\n', 1), fwtool_block(noise(300), 0)


@pytest.mark.parametrize("trailer", [METADATA, SIGNATURE, METADATA + SIGNATURE], ids=["metadata", "signature", "both"])
def test_openwrts_trailer_is_dropped(site, trailer):
    assert stored(site, packed("gzip") + trailer) == CONTENT
    assert "trailing garbage" in refusal(site, packed("gzip") + b"garbage of some length" + trailer)


HOLES = b"".join(noise(4096, seed) + bytes(40_960) for seed in range(60)) + bytes(MIB)
LONG_NAME = "a folder/" + "d" * 120 + "/größe.raw"


@pytest.mark.parametrize("flavour", TAR_FLAVOURS)
@pytest.mark.parametrize("content", [HOLES, bytes(MIB) + HOLES + b"end"], ids=["ends in a hole", "starts with one"])
def test_the_disk_is_taken_from_every_flavour_of_tar(site, flavour, content):
    name = "disk.raw" if flavour in ("v7", "ustar") else LONG_NAME

    assert stored(site, tarred({"README": NOTES, name: content, "z.json": b"{}"}, TAR_FLAVOURS[flavour])) == content


@pytest.mark.parametrize("options", ["", "--format=pax -z", "--format=gnutar -J", "--format=v7 --lz4"])
def test_the_disk_is_taken_from_bsdtars_archives(site, options):
    assert stored(site, archived({"disk.raw": HOLES}, "bsdtar", *options.split(), "-cf", "archive")) == HOLES


@pytest.mark.parametrize("version", ["0.0", "0.1", "1.0"])
@pytest.mark.parametrize("is_size_first", [True, False])
def test_a_sparse_file_may_have_its_stored_size_in_the_pax_header(site, version, is_size_first):
    """tar puts it there from 8 GiB of data on."""
    data = tarred({"disk.raw": HOLES, "README": NOTES}, TAR_FLAVOURS[f"sparse pax {version}"])
    pax = tarfile.TarInfo.frombuf(data[:512], "utf-8", "strict")
    records, rest = data[512:][: pax.size], data[512 + pax.size + -pax.size % 512 :]
    entry = tarfile.TarInfo.frombuf(rest[:512], "utf-8", "strict")
    record = b"19 size=%010d\n" % entry.size
    records = record + records if is_size_first else records + record
    pax.size, entry.size = len(records), 0
    headers = pax.tobuf(tarfile.USTAR_FORMAT) + records + bytes(-len(records) % 512) + entry.tobuf(tarfile.USTAR_FORMAT)

    assert piped("tar -xO disk.raw", headers + rest[512:]).replace(b"\0", b"") == HOLES.replace(b"\0", b"")
    assert stored(site, headers + rest[512:]) == HOLES


def vmdk():
    return disk("vmdk", "subformat=streamOptimized")


def ext4():
    return made("truncate -s 2M disk; mkfs.ext4 -qF disk")


BOOT_SECTOR = noise(510) + b"\x55\xaa"
OVF = b'<?xml version="1.0"?>\n<Envelope/>\n'
OVA = {"vm.ovf": OVF, "vm.mf": b"SHA256(vm.ovf)= " + b"0" * 64, "vm.cert": noise(900), "vm.nvram": noise(MIB)}
BOX = {"./metadata.json": b'{"provider":"libvirt"}', "./Vagrantfile": b"Vagrant.configure(2) do |c|\nend\n"}
KERNEL = (bytes(0x1FE) + b"\x55\xaa\xeb\x6aHdrS" + noise(MIB))[:MIB]
PUBLISHED = {
    "OVA": ("vmdk", vmdk, lambda data: tarred(OVA | {"vm-disk1.vmdk": data}, "--format=ustar")),
    "OVA with a gzip member": ("vmdk", vmdk, lambda data: tarred({"d.vmdk.gz": packed("gzip", data)} | OVA)),
    "OVA in chunks": (
        "vmdk",
        vmdk,
        lambda data: tarred({"d.vmdk.000000000": data[:MIB], "d.vmdk.000000001": data[MIB:]} | OVA),
    ),
    "OVA in a zip": ("vmdk", vmdk, lambda data: zipped(files={"vm.ova": tarred(OVA | {"d": data}), "README": NOTES})),
    "box for libvirt": ("qcow2", disk, lambda data: tarred(BOX | {"./box.img": data}, "-z")),
    "box for VirtualBox": ("vmdk", vmdk, lambda data: tarred({"box-disk001.vmdk": data, "box.ovf": OVF} | BOX, "-z")),
    "box as a zip": ("qcow2", disk, lambda data: zipped(files=BOX | {"box.img": data})),
    "tar of macOS": ("qcow2", disk, lambda data: tarred({"._os.img": b"\0\5\x16\7" + noise(99), "os.img": data})),
    "beside a kernel": ("raw", lambda: HOLES, lambda data: tarred({"vmlinuz": KERNEL, "os.img": data}, "-z")),
    "beside a ramdisk": ("qcow2", disk, lambda data: tarred({"initrd.img": ramdisk("gzip"), "os": data}, "--zstd")),
    "no name and no signature": ("raw", lambda: HOLES, lambda data: tarred({"os": data, "os.sig": noise(99)}, "-j")),
    "file system beside a kernel": (
        "raw",
        ext4,
        lambda data: tarred({"kernel": KERNEL, "a.dtb": noise(99), "root": data}),
    ),
    "beside a ramdisk that is a file system": (
        "qcow2",
        disk,
        lambda data: tarred({"initrd.gz": packed("gzip", ext4()), "os": data}),
    ),
    "beside boot code": ("qcow2", disk, lambda data: tarred({"mbr.bin": BOOT_SECTOR, "os": data})),
    "one boot sector": ("raw", lambda: guest("MBR without partitions")[:512], lambda data: tarred({"os.img": data})),
    "fixed vhd": ("vhd", lambda: disk("vhd", "subformat=fixed"), lambda data: tarred({"a": noise(99), "os.vhd": data})),
    "a placeholder": ("raw", lambda: b"a disk", lambda data: zipped_by_python({"data": data})),
    "compressed twice": ("qcow2", disk, lambda data: packed("gzip", packed("xz", data))),
    "zip in gzip": ("qcow2", disk, lambda data: packed("gzip", packed("zip", data))),
    "xz in a tar in lz4": ("qcow2", disk, lambda data: packed("lz4", tarred({"os.xz": packed("xz", data)}))),
}


@pytest.mark.parametrize("kind", PUBLISHED)
def test_the_disk_is_taken_from_what_vendors_publish(site, kind):
    disk_format, make, pack = PUBLISHED[kind]

    assert stored(site, pack(make()), disk_format=disk_format) == make()


@pytest.mark.parametrize("pack", [tarred, zipped_by_python])
@pytest.mark.parametrize(
    ("files", "found"),
    [
        pytest.param(lambda: {"a.qcow2": disk(), "notes": NOTES, "b": disk()}, "2 disks", id="two disks"),
        pytest.param(lambda: {"data": noise(MIB), "a.qcow2": disk()}, "2 disks", id="and a data disk"),
        pytest.param(lambda: {"README": NOTES, "os.release": b"ID=os\n"}, "no disk", id="notes"),
        pytest.param(lambda: {"bin/sh": b"\x7fELF" + noise(99), "rpmdb": noise(MIB)}, "no disk", id="a file tree"),
        pytest.param(lambda: {"seed.iso": guest("plain"), "a.qcow2": disk()}, "2 disks", id="behind another format"),
        pytest.param(lambda: {"README": b"hi\n"}, "no disk", id="one note"),
        pytest.param(lambda: {"disk.qcow2": b""}, "no disk", id="an empty file"),
        pytest.param(lambda: {"setup": b"\x7fELF" + noise(2 * MIB)}, "no disk", id="a program"),
        pytest.param(lambda: {"README": NOTES, "vmlinuz": KERNEL}, "no disk", id="a kernel"),
        pytest.param(lambda: {"README": NOTES, "index.db": noise(3000)}, "no disk", id="a scrap"),
        pytest.param(lambda: {"boot.img": BOOT_SECTOR, "sh": b"\x7fELF" + noise(99)}, "no disk", id="boot code"),
    ],
)
def test_an_archive_without_exactly_one_disk_is_listed(site, pack, files, found):
    message = refusal(site, pack(files()), disk_format="qcow2")

    assert f"holds {found}" in message
    assert all(name in message for name in files())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        pytest.param(lambda data: data[:MIB], "tar archive is truncated", id="inside the disk"),
        pytest.param(lambda data: data[: data.index(b"notes") + 100], "tar archive is truncated", id="inside a header"),
        pytest.param(lambda data: data[: data.index(NOTES) + 5], "tar archive is truncated", id="inside a note"),
        pytest.param(lambda data: flipped(data, data.index(b"notes")), "tar archive is damaged", id="bad header"),
        pytest.param(lambda data: flipped(packed("gzip", data + bytes(MIB)), -6), "gzip data is damaged", id="bad CRC"),
    ],
)
def test_a_spoilt_tar_is_refused(site, spoil, cause):
    assert cause in refusal(site, spoil(tarred({"disk.raw": HOLES, "notes": NOTES})))


def test_a_root_file_system_is_not_taken_for_the_one_file_in_it_that_looks_like_a_disk(site):
    programs = {f"bin/{number}": b"\x7fELF" + noise(99) for number in range(60)}

    message = refusal(site, tarred({"boot/grub/boot.img": bytes(510) + b"\x55\xaa"} | programs, "-z"))

    assert "a tree of files" in message
    assert "and 41 more" in message


def test_a_members_name_is_never_a_path(site, tmp_path):
    archive = tarred({"disk.raw": HOLES}, f"-P --transform=s,^,{tmp_path}/,")

    assert stored(site, archive) == HOLES
    assert not list(tmp_path.iterdir())


def test_the_size_cap_holds_for_holes_and_for_what_is_not_kept(site, tmp_path):
    with (tmp_path / "disk.raw").open("wb") as file:
        file.truncate(1 << 40)
    run("tar", "-Scf", "archive", "disk.raw", cwd=tmp_path)

    assert "size cap" in refusal(site, (tmp_path / "archive").read_bytes())
    assert "size cap" in refusal(site, tarred({"disk.raw": HOLES, "log": NOTES * 300_000}, "-z"))
    assert "size cap" in refusal(site, packed("gzip", tarred({"disk.raw": HOLES}) + bytes(9 * MIB)))


def test_layers_are_limited(site):
    data = CONTENT
    for _ in range(6):
        data = packed("gzip", data)

    assert stored(site, data) == CONTENT
    assert "6 layers" in refusal(site, packed("gzip", data))


@pytest.mark.parametrize(
    "records", [b"1" * 900_000, b"2 " * 400_000 + b"=", bytes(4 * MIB + 1)], ids=["digits", "overlapping", "huge"]
)
def test_a_tar_header_that_would_take_long_to_read_is_refused(site, records):
    header = tarfile.TarInfo("header")
    header.type, header.size = tarfile.XHDTYPE, len(records)

    assert "header" in refusal(site, header.tobuf() + records + bytes(-len(records) % 512) + tarred({"a.raw": HOLES}))


@pytest.mark.parametrize("container_format", ["ova", "ovf", "docker"])
def test_a_container_that_is_a_tar_stays_one(site, container_format):
    archive = tarred(OVA | {"disk.vmdk": vmdk()})

    assert stored(site, packed("gzip", archive), disk_format="vmdk", container_format=container_format) == archive


@pytest.mark.parametrize("command", RAMDISK_PACKINGS)
@pytest.mark.parametrize("disk_format", ["raw", "ari"])
def test_a_ramdisk_is_stored_as_published(site, command, disk_format):
    data = ramdisk(command) + bytes(3) + ramdisk("cat")

    assert stored(site, data, disk_format=disk_format) == data


def test_a_service_may_stage_whatever_a_guest_wrote(make_glance, tmp_path):
    service = make_glance().acting_as(Caller(project_id="p1", roles={"member", "reader"}, service_roles={"service"}))

    assert stored(SimpleNamespace(session=service, folder=tmp_path), packed("gzip")) == packed("gzip")


def applied(stream, *, checkpoint=lambda: None, **fields):
    workspace = SimpleNamespace(checkpoint=checkpoint, spool=lambda payload: payload.path)
    context = SimpleNamespace(settings=SimpleNamespace(image_size_cap=1 << 40))
    return Decompression(context).apply(Payload(stream=stream, **fields), None, workspace)


@pytest.mark.parametrize("tool", [*TOOLS, "zip"])
def test_bomb_is_expanded_no_further_than_it_is_read(tmp_path, tool):
    (path := tmp_path / "bomb").write_bytes(packed(tool, bytes(24 * MIB)))
    tracemalloc.start()
    try:
        stream = applied(path.open("rb"), path=path).stream
        assert set(stream.read(1000)) == {0}
        stream.close()
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tool", [*TOOLS, None])
def test_source_may_arrive_a_byte_at_a_time(tool):
    source = io.BytesIO((packed(tool, b"0123456789abc") if tool else b"0123456789abc") * 2)

    stream = applied(SimpleNamespace(read=lambda size: source.read(1))).stream

    assert b"".join(iter(lambda: stream.read(5), b"")) == b"0123456789abc" * 2


def test_plain_data_keeps_its_size_and_path():
    payload = applied(io.BytesIO(b"plain"), size=5, path=Path("staged"))

    assert (payload.size, payload.path) == (5, Path("staged"))


@pytest.mark.parametrize("filler", [lambda: bytes(MIB), lambda: packed("gzip", b"") * 10], ids=["zeros", "members"])
def test_input_without_output_can_be_stopped(filler):
    allowed = [None] * 3

    def checkpoint():
        if not allowed:
            raise Conflict("stop")
        allowed.pop()

    with pytest.raises(Conflict):
        applied(io.BytesIO(packed("gzip", b"") + filler()), checkpoint=checkpoint).stream.read(1)
