import io
import subprocess
import tempfile
import tracemalloc
import zipfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from glance_core import Caller
from glance_core.errors import Conflict
from glance_core.ports import Payload
from glance_plugins.imports.decompression import Decompression
from tests.support.config import data_files, open_glance
from tests.support.disks import MIB, disk, noise
from tests.support.programs import need

pytestmark = pytest.mark.programs

CONFIG = {
    "image_import_opts": {"image_import_plugins": "[image_decompression]"},
    "DEFAULT": {"image_size_cap": 8 * MIB},
}
CONTENT = noise(200_000) + bytes(2 * MIB) + b"the end"
TOOLS = ("gzip", "xz", "zstd", "bzip2")
MEMBER = Caller(project_id="p1", roles={"member", "reader"})


@cache
def piped(command, content=CONTENT):
    program, *arguments = command.split()
    return subprocess.run([need(program), *arguments], input=content, capture_output=True, check=True).stdout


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


def refusal(site, data):
    before = data_files(site.folder)
    image, task = run_import(site, data)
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
        "zip -q",  # into a pipe: with a data descriptor
    ],
)
def test_output_of_a_tool_is_unpacked(site, command):
    assert stored(site, piped(command)) == CONTENT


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
        pytest.param(lambda: zipped(files={"a": b"1", "b": b"2"}), "holds 2 files", id="two files"),
        pytest.param(lambda: zipped_by_python({}), "holds 0 files", id="empty"),
        pytest.param(lambda: zipped_by_python({f"{n:5000}/": "" for n in range(300)}), "too many", id="huge directory"),
        pytest.param(lambda: zipped() * 2, "several archives", id="two zips"),
        pytest.param(lambda: zipped("-y", {"link": "disk"}), "symbolic link", id="link"),
        pytest.param(lambda: zipped("-Z bzip2"), "method 12", id="other method"),
        pytest.param(lambda: piped("zstd --long=29"), "256 MiB", id="zstd window"),
        pytest.param(lambda: piped("xz --lzma2=preset=0,dict=384MiB"), "256 MiB", id="xz dictionary"),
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


def applied(stream, *, checkpoint=lambda: None, **fields):
    workspace = SimpleNamespace(checkpoint=checkpoint, spool=lambda payload: payload.path)
    return Decompression(None).apply(Payload(stream=stream, **fields), None, workspace)


@pytest.mark.parametrize("tool", [*TOOLS, "zip"])
def test_bomb_is_expanded_no_further_than_it_is_read(tmp_path, tool):
    (path := tmp_path / "bomb").write_bytes(packed(tool, bytes(24 * MIB)))
    tracemalloc.start()
    try:
        stream = applied(path.open("rb"), path=path).stream
        assert stream.read(1000) == bytes(1000)
        stream.close()
        assert tracemalloc.get_traced_memory()[1] < 12 * MIB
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

    stream = applied(io.BytesIO(packed("gzip", b"") + filler()), checkpoint=checkpoint).stream

    with pytest.raises(Conflict):
        stream.read(1)
