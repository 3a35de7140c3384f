"""Streams that can be looked into and skipped through, and unpacking them in bounded memory."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from glance_core.errors import InvalidImageData
from glance_plugins.archives.codecs import SIGNATURE_SIZE, Codec, Decoder

INPUT_SIZE = 128 << 10  # Small, because what a decoder leaves unused is copied at each call.
PIECE_SIZE = 1 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes:
        """Return from 1 to `size` bytes, or none at the end."""


@runtime_checkable
class Skipping(Protocol):
    def skip(self, size: int, /) -> int:
        """Pass over `size` bytes without fetching them, and return how many there were."""


class TrailingGarbage(InvalidImageData):
    """The compressed data is whole, and something else follows it."""


class Lookahead:
    """A stream whose next bytes can be seen, put back or skipped. `size` is its length, where that is known."""

    def __init__(self, stream: Readable, size: int | None = None) -> None:
        self._stream, self._ahead, self._has_ended = stream, memoryview(b""), False
        self.size, self.position = size, 0

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes without consuming them; fewer only at the end."""
        if len(self._ahead) < size:
            ahead = bytearray(self._ahead)
            try:
                while len(ahead) < size and (piece := self._fetch(size - len(ahead))):
                    ahead += piece
            finally:
                self._ahead = memoryview(ahead)
        return bytes(self._ahead[:size])

    def put_back(self, data: bytes) -> None:
        self._ahead = memoryview(data + self._ahead)
        self.position -= len(data)

    def read(self, size: int, /) -> bytes:
        piece, self._ahead = bytes(self._ahead[:size]), self._ahead[size:]
        piece = piece or self._fetch(size)
        self.position += len(piece)
        return piece

    def take(self, size: int) -> bytes:
        """Consume and return the next `size` bytes; fewer only at the end."""
        pieces = []
        while size > 0 and (piece := self.read(size)):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def skip(self, size: int, /) -> int:
        start = self.position
        while (left := start + size - self.position) > 0:
            if not self._ahead and isinstance(self._stream, Skipping):
                self.position += self._stream.skip(left)
                break
            if not self.read(min(left, PIECE_SIZE)):
                break
        return self.position - start

    def _fetch(self, size: int) -> bytes:
        piece = b"" if self._has_ended else self._stream.read(size)
        self._has_ended = not piece
        return piece


class Decoded:
    """The content of one or more members, each of which zeros may follow. It ends only once the source has.

    `checkpoint` is told how many bytes each step of the work gave.
    """

    def __init__(self, source: Lookahead, codec: Codec, checkpoint: Callable[[int], None]) -> None:
        self._source, self._codec, self._checkpoint = source, codec, checkpoint
        self._decoder: Decoder | None = None

    def read(self, size: int, /) -> bytes:
        while decoder := self._decoder or self._next_member():
            output = self._decode(decoder, size)
            self._checkpoint(len(output))
            self._decoder = None if decoder.eof else decoder
            if decoder.eof:
                self._source.put_back(decoder.unused_data)
            if output:
                return output
        return b""

    def _decode(self, decoder: Decoder, size: int) -> bytes:
        data = b""
        if decoder.needs_input and not (data := self._source.read(INPUT_SIZE)):
            raise InvalidImageData(f"The {self._codec.name} data is truncated.")
        try:
            return decoder.decompress(data, size)
        except self._codec.error as error:
            raise self._codec.refusal(error) from None

    def _next_member(self) -> Decoder | None:
        while self._source.peek(1) == b"\0":
            self._checkpoint(0)
            self._source.put_back(self._source.read(INPUT_SIZE).lstrip(b"\0"))
        if not (head := self._source.peek(SIGNATURE_SIZE)):
            return None
        if not self._codec.signature.match(head):
            raise TrailingGarbage(f"The {self._codec.name} data is followed by trailing garbage.")
        return self._codec.new_decoder()
