"""Any bytes in any chunks give one verdict, cheaply."""

import subprocess
import sys
import time
import timeit
import tracemalloc
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glance_core.errors import InvalidImageData
from tests.plugins.inspectors import specimens
from tests.support.disks import DISK_SIZE, MIB, disk, noise

pytestmark = pytest.mark.programs

SPECIMENS = {
    "qcow2": disk,
    "qcow2 with small clusters": lambda: specimens.with_iso_signature_in_guest_data("qcow2", "cluster_size=1k"),
    "vhd": lambda: specimens.with_iso_signature_in_guest_data("vhd", ""),
    "vhd fixed": lambda: disk("vhd", "subformat=fixed"),
    "vhdx": specimens.small_vhdx,
    "vdi": lambda: disk("vdi"),
    "vmdk": lambda: disk("vmdk"),
    "vmdk with a footer": specimens.with_vmdk_footer,
    "iso": lambda: specimens.guest("isohybrid GPT"),
    "raw": lambda: specimens.guest("hybrid MBR"),
    "luks": lambda: b"LUKS\xba\xbe\0\1" + bytes(MIB),
}
STRUCTURES = [0, 440, 512, 640, 32768, 0x30000, 0x40000, MIB - 64, 3 * MIB, 3 * MIB + 0x10000, -1024, -512]
OFFSETS = st.builds(int.__add__, st.sampled_from(STRUCTURES), st.integers(0, 127))
PATCHES = st.binary(min_size=1, max_size=8) | st.sampled_from([bytes(8), b"\xff" * 8])


@cache
def specimen(name):
    return SPECIMENS[name]()


def verdict(inspect, *arguments):
    try:
        return inspect(*arguments)
    except InvalidImageData as error:
        return str(error)


@pytest.mark.parametrize("name", SPECIMENS)
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    patches=st.lists(st.tuples(OFFSETS, PATCHES), max_size=4),
    end=st.none() | OFFSETS,
    cuts=st.lists(OFFSETS | st.integers(0, DISK_SIZE), max_size=12),
)
def test_chunking_never_changes_the_verdict_on_mutated_data(inspect, name, patches, end, cuts):
    data = bytearray(specimen(name))
    for offset, new in patches:
        start = offset % len(data)
        data[start : start + len(new)] = new
    data, declared = data[:end], name.split()[0]
    cuts = [cut % (len(data) + 1) for cut in cuts]

    assert verdict(inspect, data, declared, cuts) == verdict(inspect, data, declared, [])


@pytest.mark.parametrize("name", SPECIMENS)
def test_tiny_chunks_give_the_same_size(inspect, name):
    data, declared = specimen(name), name.split()[0]
    cuts = [*range(2048), *range(2048, len(data), 4099)]

    assert inspect(data, declared, cuts) == inspect(data, declared, []) > 0


def test_the_caller_may_reuse_its_buffer(begin):
    inspection, data = begin("vhdx"), specimen("vhdx")
    buffer = bytearray()
    for start in range(0, len(data), MIB):
        buffer += data[start : start + MIB]
        inspection.feed(memoryview(buffer))
        buffer.clear()  # Fails while any view of it is alive.

    assert inspection.finish().virtual_size == DISK_SIZE


@pytest.mark.parametrize("name", ["qcow2", "vhdx", "vmdk", "raw"])
def test_memory_and_cpu_time_do_not_grow_with_the_stream(begin, name):
    data, chunk = specimen(name), noise(MIB)

    def feed_four_gib(inspection):
        inspection.feed(data)
        for _ in range(4096):
            inspection.feed(chunk)
        return inspection

    # Timed apart, since tracing costs more than what it traces.
    times = timeit.repeat(lambda: feed_four_gib(begin(name)).finish(), timer=time.thread_time, number=1, repeat=3)
    assert min(times) < 4 * 0.05
    inspection = begin(name)
    tracemalloc.start()
    try:
        feed_four_gib(inspection)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * MIB


def test_importing_the_plugin_leaves_the_heavy_modules_for_later():
    code = "import sys, glance_plugins.inspectors.oslo; sys.exit('cryptography' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
