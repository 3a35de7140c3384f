"""One pass over a stream of bytes, in constant memory, for any number of consumers."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, Protocol

from glance_core.errors import Invalid, quoted

CHUNK_SIZE = 1 << 20
WINDOW = 8  # chunks by which the source may lead the slowest consumer

Consumer = Callable[[bytes], object]


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Source = Readable | Iterable[bytes] | bytes
OnProgress = Callable[[int, int | None], object]  # called with the bytes done, and the total if it is known


@contextmanager
def opened(data: Source | os.PathLike[str], size: int | None) -> Iterator[tuple[Source, int | None]]:
    """Open a path for as long as the block runs, and yield it with its size unless one is given. Other data passes."""
    if isinstance(data, str):
        raise Invalid("Image data must be bytes, not str; give a file's name as a pathlib.Path.")
    if not isinstance(data, os.PathLike):
        yield data, size
        return
    with _open(data) as file:
        status = os.fstat(file.fileno())
        yield file, status.st_size if size is None and stat.S_ISREG(status.st_mode) else size


def reporting(source: Source, total: int | None, progress: OnProgress | None) -> Source:
    """Return the source such that reading it calls `progress`: at the start, after each chunk, and with the total."""

    def chunks(progress: OnProgress) -> Iterator[bytes]:
        progress(done := 0, total)
        for chunk in in_chunks(source):
            yield chunk
            progress(done := done + len(chunk), total)
        if total is None:
            progress(done, done)

    if total is None and isinstance(source, bytes | bytearray):
        total = len(source)
    return source if progress is None else chunks(progress)


def fan_out(chunks: Iterable[bytes], consumers: Sequence[Consumer]) -> None:
    """Give every chunk, in order, to every consumer, each on its own thread.

    Hashing and writing release the GIL, so the pass takes as long as its slowest consumer, cores
    permitting. The first error ends it. No consumer is running once this returns or raises.
    """
    with ExitStack() as stack:
        threads = [ThreadPoolExecutor(1, thread_name_prefix="stream") for _ in consumers]
        for thread in threads:
            stack.callback(thread.shutdown, cancel_futures=True)
        pending: deque[Future[object]] = deque()
        for chunk in chunks:
            pending.extend(each.submit(consume, chunk) for each, consume in zip(threads, consumers, strict=True))
            while pending and (pending[0].done() or len(pending) > WINDOW * len(threads)):
                pending.popleft().result()
        for future in pending:
            future.result()


def in_chunks(source: Source) -> Iterator[bytes]:
    """Yield the source in chunks of about CHUNK_SIZE, because consumers pay by the call as well as by the byte."""
    gathered = bytearray()
    for piece in _pieces(source):
        if isinstance(piece, bytes) and len(piece) == CHUNK_SIZE and not gathered:
            yield piece
            continue
        if not isinstance(piece, bytes | bytearray | memoryview):
            raise Invalid(f"Image data must be bytes, not {type(piece).__name__}; open files with mode 'rb'.")
        with memoryview(piece) as whole, whole.cast("B") as view:  # released, so that its owner can resize it
            position = 0
            while position < len(view):
                room = CHUNK_SIZE - len(gathered)
                gathered += view[position : position + room]
                position += room
                if len(gathered) == CHUNK_SIZE:
                    yield bytes(gathered)
                    gathered.clear()
    if gathered:
        yield bytes(gathered)


def _open(path: os.PathLike[str]) -> BinaryIO:
    try:
        return open(path, "rb", buffering=0)
    except (OSError, ValueError) as error:
        raise Invalid(f"{quoted(os.fspath(path))} cannot be read: {getattr(error, 'strerror', error)}.") from error


def _pieces(source: object) -> Iterator[object]:
    if hasattr(source, "read"):
        # None, from a non-blocking file, is not the end of the data.
        while (piece := source.read(CHUNK_SIZE)) != b"":
            yield piece
    elif isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | memoryview):
        yield from source
    else:
        yield source
