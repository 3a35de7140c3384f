"""A pipe from the core, which pushes data, to a driver, which pulls it."""

import threading
from collections import deque

PIECE_SIZE = 1 << 20
CAPACITY = 4  # pieces


class Pipe:
    """A bounded buffer that the driver reads as a file.

    The newest piece is held back until `finish`: a backend that was told the size would otherwise take the last
    byte for the commit, before the core has verified the data.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._pieces: deque[bytes] = deque()
        self._rest = memoryview(b"")
        self._is_finished = self._is_broken = self._was_read = self._reader_left = False
        self._error: Exception | None = None

    def wait_for_reader(self) -> bool:
        """Wait until the driver asks for data. Return False if it has given up instead."""
        with self._changed:
            self._changed.wait_for(lambda: self._was_read or self._reader_left)
            return not self._reader_left

    def write(self, chunk: bytes | memoryview) -> bool:
        """Queue the chunk, waiting for room. Return False if nobody is going to read it."""
        for start in range(0, len(chunk), PIECE_SIZE):
            piece = bytes(chunk[start : start + PIECE_SIZE])
            with self._changed:
                self._changed.wait_for(lambda: len(self._pieces) < CAPACITY or self._reader_left)
                if self._reader_left or self._is_broken:
                    return False
                self._pieces.append(piece)
                self._changed.notify_all()
        return True

    def finish(self) -> None:
        with self._changed:
            self._is_finished = True
            self._changed.notify_all()

    def break_off(self, error: Exception | None) -> None:
        """Have `read` raise `error`, or else end short of the held piece."""
        with self._changed:
            self._is_broken, self._error = True, error
            self._changed.notify_all()

    def reader_left(self) -> None:
        with self._changed:
            self._reader_left = True
            self._pieces.clear()
            self._changed.notify_all()

    def read(self, size: int) -> bytes:
        """Return `size` bytes unless the data ends: drivers align their writes by it."""
        parts = []
        while size > 0 and (rest := self._rest or memoryview(self._next_piece())):
            parts.append(rest[:size])
            self._rest, size = rest[size:], size - len(parts[-1])
        return b"".join(parts)

    def _next_piece(self) -> bytes:
        with self._changed:
            self._was_read = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._pieces) > 1 or self._is_finished or self._is_broken)
            if self._error:
                raise self._error
            self._changed.notify_all()
            return self._pieces.popleft() if self._pieces and not self._is_broken else b""
