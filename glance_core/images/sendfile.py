"""Verifying a local file, and sending it to a socket with no copy through this process."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from glance_core.errors import StoreUnavailable
from glance_core.model.store_reports import Kind
from glance_core.work.verify import Verifier

# A block is what the client takes in this time, so its pages are still in memory when they are sent. With short
# blocks the two threads wake each other so often that they share one core.
BLOCK_SECONDS = 0.5
SMALLEST_BLOCK = 4 << 20
MOST_GROWTH = 16  # the first block may only have filled the socket's queue
PIECE_SIZE = 512 << 10  # it stays in the processor's cache between the read and the hash
# A socket's queue refers to the file's pages, so a write to the file still changes what waits there. This many bytes at
# the end are copied, which pushes those pages out of the queues before the verdict.
COPIED_BYTES = 16 << 20


def verify_file(descriptor: int, size: int, verifier: Verifier) -> None:
    _hash_range(descriptor, 0, size, verifier)
    verifier.finish()


def send_range(connection: socket.socket, descriptor: int, start: int, end: int, count: Callable[[int], None]) -> None:
    """Send a range, and tell `count` how much of it went, also when the client hangs up."""
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(start)
        try:
            if start < end and connection.sendfile(file, start, end - start) < end - start:
                raise StoreUnavailable("The image's file was cut short while it was sent.")
        finally:
            count(file.tell() - start)


def send_verified(
    connection: socket.socket, descriptor: int, start: int, end: int, count: Callable[[int], None], verifier: Verifier
) -> None:
    """Send a file from `start` to its end, all but the last piece before the verdict.

    A thread hashes each block while the kernel sends it, so both see the same pages.
    """
    written_at, copy_from = os.fstat(descriptor).st_mtime_ns, max(end - COPIED_BYTES, start)
    position, block_size = start, SMALLEST_BLOCK
    with ThreadPoolExecutor(1, thread_name_prefix="verify") as hasher:
        while position < copy_from:
            block, began = (position, min(position + block_size, copy_from)), time.perf_counter()
            hashed = hasher.submit(_hash_range, descriptor, *block, verifier)
            send_range(connection, descriptor, *block, count)
            hashed.result()
            position = block[1]
            growth = min(BLOCK_SECONDS / (time.perf_counter() - began), MOST_GROWTH)
            block_size = max(int(block_size * growth), SMALLEST_BLOCK)
    for piece in _pieces(descriptor, copy_from, end, verifier):
        verifier.update(piece)
        if (position := position + len(piece)) == end:
            verifier.finish()
            if os.fstat(descriptor).st_mtime_ns != written_at:
                raise StoreUnavailable("The image's file was written to while it was sent.")
        connection.sendall(piece)
        count(len(piece))


def _hash_range(descriptor: int, start: int, end: int, verifier: Verifier) -> None:
    for piece in _pieces(descriptor, start, end, verifier):
        verifier.update(piece)


def _pieces(descriptor: int, start: int, end: int, verifier: Verifier) -> Iterator[memoryview]:
    """Yield a range in pieces, each of which is valid until the next."""
    buffer = memoryview(bytearray(PIECE_SIZE))
    while start < end:
        try:
            size, cause = os.preadv(descriptor, [buffer[: end - start]], start), "it was cut short"
        except OSError as error:
            size, cause = 0, str(error.strerror)
        if not size:
            verifier.on_failure(Kind.UNREADABLE)
            raise StoreUnavailable(f"The image's file cannot be read: {cause}.")
        yield buffer[:size]
        start += size
