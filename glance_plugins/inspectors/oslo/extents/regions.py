"""Reading the tables of a file as they stream past."""

import heapq
import itertools
from collections.abc import Callable

from glance_plugins.inspectors.oslo.sample import HEAD_SIZE

MAX_AWAITED = 1 << 15

Reader = Callable[[bytes], None]


class Regions:
    """Hands regions of a stream to their readers. One that has gone by, or is crowded out, is missed.

    `needed` is the furthest offset that the stream is known to reach.
    """

    def __init__(self) -> None:
        self.position, self.needed, self.has_missed = 0, 0, False
        self._awaited: list[tuple[int, int, int, Reader]] = []
        self._order = itertools.count()
        self._buffer, self._head = bytearray(), bytearray()
        self.head_size, self._recalled = HEAD_SIZE, 0

    def recall(self, offset: int, size: int) -> bytes | None:
        """Return a region that has gone by, if it is near the start.

        The total is capped, so that tables that point at it many times gain nothing.
        """
        if offset + size > min(self.position, len(self._head)) or self._recalled + size > self.head_size:
            return None
        self._recalled += size
        return bytes(self._head[offset : offset + size])

    def need(self, end: int) -> None:
        self.needed = max(self.needed, end)

    def follow(self, offset: int, size: int, reader: Reader) -> None:
        """Await a region that the stream must have."""
        self.need(offset + size)
        self.await_region(offset, size, reader)

    def await_region(self, offset: int, size: int, reader: Reader) -> None:
        if offset < self.position:
            self.has_missed = True
            return
        heapq.heappush(self._awaited, (offset, next(self._order), size, reader))
        if len(self._awaited) > MAX_AWAITED:  # The furthest tables say most about the end.
            heapq.heappop(self._awaited)
            self.has_missed = True

    def feed(self, view: memoryview) -> None:
        start, end = self.position, self.position + len(view)
        while self._awaited and self._awaited[0][0] < end:
            offset, _, size, reader = self._awaited[0]
            if offset + len(self._buffer) < self.position:
                heapq.heappop(self._awaited)
                self.has_missed = True
                continue
            self._buffer += view[offset + len(self._buffer) - start : offset + size - start]
            if len(self._buffer) < size:
                break
            heapq.heappop(self._awaited)
            self.position, region = offset + size, bytes(self._buffer)
            self._buffer.clear()
            self._keep_head(view, start)
            reader(region)
        self._keep_head(view, start)
        self.position = end

    def _keep_head(self, view: memoryview, start: int) -> None:
        if start <= len(self._head) < self.head_size:
            self._head += view[len(self._head) - start : self.head_size - start]
