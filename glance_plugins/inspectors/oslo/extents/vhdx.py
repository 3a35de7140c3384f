"""How long a vhdx must be, by its regions and its block allocation table."""

import struct
from functools import partial

from glance_plugins.inspectors.oslo.extents.regions import Regions
from glance_plugins.inspectors.oslo.formats import vhdx
from glance_plugins.inspectors.oslo.sample import SECTOR, WINDOW_SIZE

MIB = 1 << 20
MAX_TABLE_SIZE = 64 << 20
STATE_MASK, FULLY_PRESENT = 7, 6
SECTORS_PER_BITMAP = 1 << 23


class VhdxExtent:
    def __init__(self) -> None:
        self._regions = Regions()
        self._regions.await_region(0, vhdx.HEADERS_SIZE, self._read_headers)
        self._block_size = self._virtual_size = self._last_offset = self._last_index = 0

    def feed(self, chunk: bytes | memoryview) -> None:
        self._regions.feed(memoryview(chunk))

    def least_length(self) -> int:
        if not self._last_offset or not self._block_size:
            return self._regions.needed
        # After each run of blocks the table has an entry for their bitmap.
        block = self._last_index - self._last_index // (SECTORS_PER_BITMAP * SECTOR // self._block_size + 1)
        used = min(self._block_size, self._virtual_size - block * self._block_size)
        return max(self._regions.needed, self._last_offset + used)

    def _read_headers(self, head: bytes) -> None:
        regions = {guid: (offset, size) for guid, offset, size in vhdx.regions(head)}
        if vhdx.METADATA_REGION in regions and vhdx.BLOCK_TABLE_REGION in regions:
            self._regions.follow(regions[vhdx.METADATA_REGION][0], WINDOW_SIZE, self._read_metadata)
            offset, size = regions[vhdx.BLOCK_TABLE_REGION]
            for start in range(0, min(size, MAX_TABLE_SIZE), vhdx.TABLE_SIZE):
                self._regions.follow(offset + start, vhdx.TABLE_SIZE, partial(self._read_blocks, start // 8))

    def _read_metadata(self, region: bytes) -> None:
        items = vhdx.metadata_items(region)
        self._block_size = int.from_bytes(items.get(vhdx.FILE_PARAMETERS, b"")[:4], "little")
        self._virtual_size = int.from_bytes(items.get(vhdx.VIRTUAL_DISK_SIZE, b""), "little")

    def _read_blocks(self, first: int, table: bytes) -> None:
        entries = struct.unpack(f"<{len(table) // 8}Q", table)
        last = max((entry for entry in set(entries) if entry & STATE_MASK == FULLY_PRESENT), default=0)
        if (offset := last & -MIB) > self._last_offset:
            self._last_offset, self._last_index = offset, first + entries.index(last)
