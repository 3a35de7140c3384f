import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glance_core.errors import InvalidImageData
from glance_plugins.archives.codecs import zstd
from tests.support.disks import MIB, convert, disk, noise, run

pytestmark = pytest.mark.programs

CONTENT = noise(300_000) + bytes(MIB) + b"text " * 40_000 + noise(70_048, 2)
CONVERTED = {
    "plain": ("",),
    "version 2": ("compat=0.10",),
    "small clusters": ("cluster_size=512",),
    "large clusters": ("cluster_size=2M",),
    "subclusters": ("extended_l2=on",),
    "one-bit refcounts": ("refcount_bits=1",),
    "preallocated": ("preallocation=metadata",),
    "filled": ("preallocation=full",),
    "filled, with large clusters": ("preallocation=full,cluster_size=2M",),
    "compressed": ("", "-c"),
    "compressed with zstd": ("compression_type=zstd", "-c"),
}
LATER = {
    "never written": [],
    "written": ["write 3M 4k"],
    "a compressed cluster": ["write -c 3M 64k"],
    "snapshot": ["write 0 128k", "snapshot -c one", "snapshot -c second"],
    "written after a snapshot": ["write 0 128k", "snapshot -c one", "write 0 64k"],
    "grown": ["write 0 128k", "resize 20T"],
    "grown and written": ["write 0 128k", "resize 20T", "write 1T 64k"],
}


def made(folder, steps, options="compat=1.1"):
    run("qemu-img", "create", "-f", "qcow2", "-o", options, path := folder / "disk", "8M")
    for step in steps:
        command, *arguments = step.split()
        if command in ("write", "discard"):
            run("qemu-io", "-t", "unsafe", "-c", step, path)
        elif command == "snapshot":
            run("qemu-img", command, *arguments, path)
        else:
            run("qemu-img", command, path, *arguments)
    return path.read_bytes()


def assert_truncated(inspect, data):
    with pytest.raises(InvalidImageData, match="qcow2 disk is truncated"):
        inspect(data, "qcow2", strict=True)


@pytest.mark.parametrize("kind", CONVERTED)
def test_a_converted_qcow2_is_accepted_only_whole(inspect, kind):
    data = convert(CONTENT, "qcow2", *CONVERTED[kind])
    used = len(data.rstrip(b"\0"))

    assert inspect(data, "qcow2", strict=True, cuts=range(7, len(data), 4099))
    for length in (512, 70_000, used // 2, used - 512, used - 8):
        assert_truncated(inspect, data[:length])
    assert inspect(data[: used // 2], "qcow2", strict=False)


@pytest.mark.parametrize("kind", LATER)
def test_a_qcow2_that_was_worked_on_is_accepted_only_whole(inspect, tmp_path, kind):
    data = made(tmp_path, LATER[kind])

    assert inspect(data, "qcow2", strict=True)
    assert_truncated(inspect, data[: len(data.rstrip(b"\0")) - 8])


def test_refcounts_reveal_a_cut_that_tables_gone_by_would_have(inspect, tmp_path):
    data = made(tmp_path, ["write 0 1M", "resize 2G", "write 1G 64k", "resize 20T", "write 1025M 256k"])

    assert inspect(data, "qcow2", strict=True)
    assert_truncated(inspect, data[: -64 << 10])


@pytest.mark.parametrize("options", ["preallocation=metadata", "preallocation=metadata,extended_l2=on"])
@pytest.mark.parametrize(
    "steps", [[], ["write -z 7M 1M"], ["discard 4M 4M"], ["resize --shrink 3000320"], ["bitmap --add dirty"]]
)
def test_clusters_that_nobody_wrote_are_not_missed(inspect, tmp_path, options, steps):
    assert inspect(made(tmp_path, steps, options), "qcow2", strict=True)


@settings(max_examples=60)
@given(st.dictionaries(st.integers(8, 104) | st.integers(512, 4096), st.integers(0, 255), max_size=6))
def test_damaged_tables_give_a_verdict(inspect, changes):
    data = bytearray(disk("qcow2", "cluster_size=512")[:100_000])
    for offset, value in changes.items():
        data[offset] = value

    with suppress(InvalidImageData):
        inspect(data, "qcow2", strict=True)


def test_many_tables_take_little_memory(begin):
    header = bytearray(disk("qcow2", "cluster_size=512")[:512])
    header[36:48] = (80_000).to_bytes(4) + MIB.to_bytes(8)
    l1_table = b"".join((64 * MIB + 512 * number).to_bytes(8) for number in range(80_000))
    inspection = begin("qcow2", strict=True)
    inspection.feed(header.ljust(MIB, b"\0"))
    tracemalloc.start()
    try:
        inspection.feed(l1_table)
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("disk", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        pytest.param(gzip.compress(b"disk"), "compressed with gzip", id="gzip"),
        pytest.param(lzma.compress(b"disk"), "compressed with xz", id="xz"),
        pytest.param(lzma.compress(b"disk", lzma.FORMAT_ALONE), "compressed with lzma", id="lzma"),
        pytest.param(bz2.compress(b"disk"), "compressed with bzip2", id="bzip2"),
        pytest.param(zstd.compress(b"disk"), "compressed with zstd", id="zstd"),
        pytest.param(zipped(b"disk"), "compressed with zip", id="zip"),
        pytest.param(b"<!DOCTYPE html><html>" * 50, "web page", id="doctype"),
        pytest.param(b"\xef\xbb\xbf\r\n\r\n  <HTML lang=en>", "web page", id="mark and blank lines"),
        pytest.param(b"<!-- portal -->\n<html>", "web page", id="comment"),
        pytest.param("<html>".encode("utf-16"), "web page", id="UTF-16"),
        pytest.param(b'<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>', "web page", id="bucket's error"),
    ],
)
def test_a_lookalike_is_not_a_raw_disk(inspect, data, reason):
    with pytest.raises(InvalidImageData, match=reason):
        inspect(data, "raw", strict=True, require_image_format_match=False)
    assert inspect(data, "raw", strict=False) == len(data)
    assert inspect(data, "raw", from_service=True) == len(data)
    if "compressed" in reason:
        assert inspect(data, "raw", container_format="compressed") is None
    with pytest.raises(InvalidImageData, match=reason):
        inspect(data, "qcow2", strict=False)


@pytest.mark.parametrize("data", [noise(5000), bytes(512) + b"<html>", b"<", b"<pattern>", b"BZh9 is text"])
def test_other_data_is_a_raw_disk(inspect, data):
    assert inspect(data, "raw", strict=True) == len(data)
