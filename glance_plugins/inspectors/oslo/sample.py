"""The few parts of a stream by which it is judged.

Formats are read from these alone, so the way that the stream was cut into chunks cannot change a verdict.
"""

from collections.abc import Callable
from dataclasses import dataclass

SECTOR = 512
HEAD_SIZE = 1 << 20  # As far as QEMU reads into a vmdk descriptor.
TAIL_SIZE = 3 * SECTOR  # A vmdk footer between its two markers.
WINDOW_SIZE = 1 << 20  # The metadata region of a vhdx, or the start of a partition.


@dataclass(frozen=True)
class Sample:
    length: int
    head: bytes
    window: bytes
    tail: bytes

    @property
    def first_sector(self) -> bytes:
        """The first sector, padded with zeros, which is how QEMU reads a short file."""
        return self.head[:SECTOR].ljust(SECTOR, b"\0")


class Sampler:
    """Copies a stream's head, its tail, and a window at the offset that `locate_window(head)` gives."""

    def __init__(self, locate_window: Callable[[bytes], int | None]) -> None:
        self._locate_window = locate_window
        self._window_offset: int | None = None
        self._length = 0
        self._head = bytearray()
        self._window = bytearray()
        self._tail = b""

    def feed(self, chunk: bytes | memoryview) -> None:
        view = memoryview(chunk)
        start = self._length
        self._length += len(view)
        if start < HEAD_SIZE:
            self._head += view[: HEAD_SIZE - start]
            if self._length >= HEAD_SIZE:
                self._open_window()
        if self._window_offset is not None and self.awaits_window:
            skip = max(self._window_offset - start, 0)
            self._window += view[skip : skip + WINDOW_SIZE - len(self._window)]
        self._tail = (self._tail + view[-TAIL_SIZE:])[-TAIL_SIZE:]

    @property
    def has_head(self) -> bool:
        return self._length >= HEAD_SIZE

    def head_starts_with(self, signature: bytes) -> bool:
        return self._head.startswith(signature)

    @property
    def awaits_window(self) -> bool:
        return self._window_offset is not None and len(self._window) < WINDOW_SIZE

    def sample(self) -> Sample:
        return Sample(self._length, bytes(self._head), bytes(self._window), self._tail)

    def _open_window(self) -> None:
        offset = self._locate_window(bytes(self._head))
        if offset is not None and offset >= HEAD_SIZE:
            self._window_offset = offset
