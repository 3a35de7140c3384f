"""How long a ploop disk must be, by its block allocation table. QEMU calls the format parallels."""

import struct
from functools import partial

from glance_plugins.archives.signatures import PLOOP
from glance_plugins.inspectors.oslo.extents.regions import Regions
from glance_plugins.inspectors.oslo.sample import SECTOR

SIGNATURE_SIZE = 16
HEADER = struct.Struct("<12xIIQ20x")  # what follows the signature
MAX_TABLE_SIZE, PIECE_SIZE = 64 << 20, 64 << 10


class PloopExtent:
    def __init__(self) -> None:
        self._regions = Regions()
        self._regions.await_region(0, SIGNATURE_SIZE, self._read_signature)
        self._block_size = self._unit = self._virtual_size = 0

    def feed(self, chunk: bytes | memoryview) -> None:
        self._regions.feed(memoryview(chunk))

    def least_length(self) -> int:
        return self._regions.needed

    def _read_signature(self, signature: bytes) -> None:
        if signature in PLOOP:
            self._regions.follow(SIGNATURE_SIZE, HEADER.size, partial(self._read_header, signature == PLOOP[0]))

    def _read_header(self, is_old: bool, header: bytes) -> None:
        block_sectors, entries, sectors = HEADER.unpack(header)
        self._block_size = block_sectors * SECTOR
        # The older kind counts its offsets in sectors, and has only 32 bits for its size.
        self._unit = SECTOR if is_old else self._block_size
        self._virtual_size = (sectors & 0xFFFFFFFF if is_old else sectors) * SECTOR
        size = min(4 * entries, MAX_TABLE_SIZE)
        for start in range(0, size, PIECE_SIZE):
            read = partial(self._read_table, start // 4)
            self._regions.follow(SIGNATURE_SIZE + HEADER.size + start, min(PIECE_SIZE, size - start), read)

    def _read_table(self, first: int, table: bytes) -> None:
        entries = struct.unpack(f"<{len(table) // 4}I", table)
        if last := max(entries):
            left = self._virtual_size - (first + entries.index(last)) * self._block_size
            self._regions.need(last * self._unit + min(self._block_size, left))
