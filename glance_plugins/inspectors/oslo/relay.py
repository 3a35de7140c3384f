"""Lets code that pulls from a stream, as tarfile does, work on chunks that are pushed."""

import contextvars
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue

from glance_plugins.archives.streams import Readable


class Relay:
    """Runs `consume` on a thread that takes turns with the caller. Its error is raised by `feed` or `finish`."""

    def __init__(self, consume: Callable[[Readable], None]) -> None:
        self._pipe = pipe = _Pipe()
        run = contextvars.copy_context().run  # so that the memory for unpacking counts for the transfer
        threading.Thread(target=run, args=(pipe.run, consume), name="inspection", daemon=True).start()
        # Nothing tells an inspection that its transfer broke off.
        weakref.finalize(self, pipe.chunks.put, b"")
        self._wants_more = pipe.wants_more.get()

    def feed(self, chunk: bytes | memoryview) -> None:
        if chunk:
            self._hand_over(chunk)

    def finish(self) -> None:
        self._hand_over(b"")

    def _hand_over(self, chunk: bytes | memoryview) -> None:
        if self._wants_more:
            self._pipe.chunks.put(bytes(chunk))
            self._wants_more = self._pipe.wants_more.get()
        if self._pipe.error:
            raise self._pipe.error


class _Pipe:
    def __init__(self) -> None:
        self.chunks: SimpleQueue[bytes] = SimpleQueue()
        self.wants_more: SimpleQueue[bool] = SimpleQueue()
        self.error: BaseException | None = None
        self._chunk, self._has_ended = memoryview(b""), False

    def run(self, consume: Callable[[Readable], None]) -> None:
        try:
            consume(self)
        except BaseException as error:
            self.error = error
        self.wants_more.put(False)

    def read(self, size: int, /) -> bytes:
        """Return `size` bytes, and fewer only at the end, so that the reader cannot tell how they were cut."""
        pieces = []
        while size and not self._has_ended:
            if not self._chunk:
                self.wants_more.put(True)
                self._chunk = memoryview(self.chunks.get())
                self._has_ended = not self._chunk
            pieces.append(self._chunk[:size])
            self._chunk, size = self._chunk[size:], size - len(pieces[-1])
        return b"".join(pieces)
