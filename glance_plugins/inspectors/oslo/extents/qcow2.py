"""How long a qcow2 file must be, learnt from its own tables as they stream past."""

import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from glance_plugins.inspectors.oslo.extents.regions import Regions
from glance_plugins.inspectors.oslo.formats.qcow2 import CLUSTER_BITS, COMPRESSED, OFFSET_MASK, mapped_extent
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, SECTOR

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEADER = struct.Struct(">4sI12xIQIIQQIIQQ8xQI")
SNAPSHOT = struct.Struct(">QIHH20xI")
MAX_TABLE_SIZE = 32 << 20  # QEMU opens no larger one.
MAX_SNAPSHOTS = 1 << 16
HEAD_CLUSTERS = 8  # The first tables of a new file lie within these.
PIECE_SIZE = 64 << 10
READS_AS_ZEROS = 1
ZSTD_CLUSTERS, EXTENDED_L2 = 1 << 3, 1 << 4
SUBCLUSTERS = 32


class Header(NamedTuple):
    magic: bytes
    version: int
    cluster_bits: int
    virtual_size: int
    encryption: int
    l1_entries: int
    l1_offset: int
    refcounts_offset: int
    refcounts_clusters: int
    snapshots: int
    snapshots_offset: int
    features: int
    autoclear_features: int
    refcount_order: int


class Qcow2Extent:
    """Finds the least length of a qcow2 file as it streams past. For any other data that length is 0."""

    def __init__(self) -> None:
        self._regions = Regions()
        self._regions.await_region(0, HEADER.size, self._read_header)
        self._header: Header | None = None
        self._cluster = self._counted_end = 0
        self._last_compressed, self._last_compressed_bytes = range(0), bytearray()

    def feed(self, chunk: bytes | memoryview) -> None:
        view, start = memoryview(chunk), self._regions.position
        self._regions.feed(view)
        wanted = self._last_compressed.start + len(self._last_compressed_bytes)
        if start <= wanted < self._last_compressed.stop:
            self._last_compressed_bytes += view[wanted - start : self._last_compressed.stop - start]

    def least_length(self) -> int:
        if (header := self._header) is None:
            return 0
        length = self._regions.needed
        # Refcounts also count leaked clusters, so they speak only for what the tables that were read leave out.
        if self._regions.has_missed or header.snapshots or header.encryption or header.autoclear_features:
            length = max(length, self._counted_end)
        if length <= self._regions.position < self._last_compressed.stop and self._last_compressed_is_cut(header):
            return self._regions.position + 1
        return length

    def _read_header(self, data: bytes) -> None:
        header = Header(*HEADER.unpack(data))
        if header.version == 2:
            header = header._replace(features=0, autoclear_features=0, refcount_order=4)
        if header.magic != b"QFI\xfb" or header.cluster_bits not in CLUSTER_BITS or header.refcount_order > 6:
            return
        self._header, self._cluster = header, 1 << header.cluster_bits
        self._regions.head_size = max(HEAD_SIZE, HEAD_CLUSTERS * self._cluster)
        self._follow_directory(header.l1_offset, header.l1_entries * 8, partial(self._read_l2, header))
        refcounts_size = header.refcounts_clusters * self._cluster
        self._follow_directory(header.refcounts_offset, refcounts_size, partial(self._read_refcounts, header))
        self._follow_snapshots(header.snapshots_offset, min(header.snapshots, MAX_SNAPSHOTS))

    def _follow_directory(self, offset: int, size: int, read_table: Callable[[int, bytes], None]) -> None:
        """Read an L1 or refcount table, and then the tables of one cluster each whose offsets it holds."""

        def read(first: int, piece: bytes) -> None:
            for index, entry in enumerate(_entries(piece), first):
                if not (table := entry & OFFSET_MASK):
                    continue
                if earlier := self._regions.recall(table, self._cluster):  # a resize moves the directory to the end
                    read_table(index, earlier)
                else:
                    self._regions.follow(table, self._cluster, partial(read_table, index))

        for start in range(0, min(size, MAX_TABLE_SIZE), PIECE_SIZE):
            self._regions.follow(offset + start, min(PIECE_SIZE, size - start), partial(read, start // 8))

    def _follow_snapshots(self, offset: int, count: int) -> None:
        def read(data: bytes) -> None:
            l1_offset, l1_entries, *text_sizes = SNAPSHOT.unpack(data)
            end = offset + SNAPSHOT.size + sum(text_sizes)
            self._regions.need(max(end, l1_offset + l1_entries * 8))
            self._follow_snapshots(end + -end % 8, count - 1)

        if count:
            self._regions.follow(offset, SNAPSHOT.size, read)

    def _read_l2(self, header: Header, index: int, table: bytes) -> None:
        for entry, used in self._l2_entries(header, index, table):
            extent = mapped_extent(entry, header.cluster_bits)
            if entry & COMPRESSED:
                self._regions.need(extent.stop - SECTOR + 1)  # Its size is recorded in whole sectors.
                if extent.start > self._last_compressed.start:
                    self._last_compressed, self._last_compressed_bytes = extent, bytearray()
            elif extent.start and used > 0:
                self._regions.need(extent.start + used)

    def _l2_entries(self, header: Header, index: int, table: bytes) -> Iterator[tuple[int, int]]:
        """Yield each entry, and how much of its cluster the guest reads from the file."""
        words, width = _entries(table), 2 if header.features & EXTENDED_L2 else 1
        first = index * len(words) // width
        for number, entry in enumerate(words[::width]):
            if not entry:
                continue
            if width == 2:
                used = (words[2 * number + 1] % (1 << SUBCLUSTERS)).bit_length() * self._cluster // SUBCLUSTERS
            else:
                used = 0 if entry & READS_AS_ZEROS else self._cluster
            yield entry, min(used, header.virtual_size - (first + number) * self._cluster)

    def _read_refcounts(self, header: Header, index: int, block: bytes) -> None:
        if used := block.rstrip(b"\0"):
            last_bit = (len(used) - 1) * 8 + used[-1].bit_length() - 1
            last_cluster = (index * len(block) * 8 + last_bit) >> header.refcount_order
            self._counted_end = max(self._counted_end, last_cluster * self._cluster + 1)

    def _last_compressed_is_cut(self, header: Header) -> bool:
        """Return whether the last compressed cluster is truncated."""
        if not self._last_compressed_bytes:
            return False
        decoder = zstd.ZstdDecompressor() if header.features & ZSTD_CLUSTERS else zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            return len(decoder.decompress(self._last_compressed_bytes, self._cluster)) < self._cluster
        except (zlib.error, zstd.ZstdError):
            return True


def _entries(table: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{len(table) // 8}Q", table)
