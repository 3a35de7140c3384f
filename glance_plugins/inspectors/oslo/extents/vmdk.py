"""How long a sparse vmdk must be, by its grain tables. One with a footer is whole if it ends with that."""

import struct
from functools import partial
from typing import NamedTuple

from glance_plugins.inspectors.oslo.extents.regions import Regions
from glance_plugins.inspectors.oslo.formats import vmdk
from glance_plugins.inspectors.oslo.sample import SECTOR

HEADER = struct.Struct("<8xIQQ16xI8xQ")
GRAIN_MARKER = struct.Struct("<8xI")
HAS_MARKERS = 1 << 17
MAX_TABLE_ENTRIES, MAX_TABLES = 512, 1 << 16  # With the usual grains, these map 2 TiB, which is the format's limit.
ZEROED_GRAIN = 1


class Header(NamedTuple):
    flags: int
    sectors: int
    grain_sectors: int
    table_entries: int
    directory_sector: int


class VmdkExtent:
    def __init__(self) -> None:
        self._regions, self._last_grain = Regions(), ZEROED_GRAIN
        self._regions.await_region(0, SECTOR, self._read_header)

    def feed(self, chunk: bytes | memoryview) -> None:
        self._regions.feed(memoryview(chunk))

    def least_length(self) -> int:
        return self._regions.needed

    def _read_header(self, data: bytes) -> None:
        header = Header(*HEADER.unpack_from(data))
        if not data.startswith(b"KDMV") or vmdk.has_footer(data):
            return
        if header.grain_sectors and 0 < header.table_entries <= MAX_TABLE_ENTRIES:
            tables = min(-(-header.sectors // (header.grain_sectors * header.table_entries)), MAX_TABLES)
            self._regions.follow(header.directory_sector * SECTOR, 4 * tables, partial(self._read_directory, header))

    def _read_directory(self, header: Header, directory: bytes) -> None:
        for index, sector in enumerate(_entries(directory)):
            if sector:
                read = partial(self._read_table, header, index * header.table_entries)
                self._regions.follow(sector * SECTOR, 4 * header.table_entries, read)

    def _read_table(self, header: Header, first: int, table: bytes) -> None:
        entries = _entries(table)
        if (sector := max(entries)) <= self._last_grain:
            return
        self._last_grain, start = sector, sector * SECTOR
        if header.flags & HAS_MARKERS:
            self._regions.follow(start, GRAIN_MARKER.size, partial(self._read_marker, start))
        else:
            left = header.sectors - (first + entries.index(sector)) * header.grain_sectors
            self._regions.need(start + min(header.grain_sectors, left) * SECTOR)

    def _read_marker(self, start: int, marker: bytes) -> None:
        self._regions.need(start + GRAIN_MARKER.size + GRAIN_MARKER.unpack(marker)[0])


def _entries(table: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(table) // 4}I", table)
