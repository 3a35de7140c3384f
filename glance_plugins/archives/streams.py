"""Streams that can be looked into and skipped through, and unpacking them in bounded memory."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from glance_core import reserve_memory
from glance_core.errors import InvalidImageData
from glance_plugins.archives.codecs import SIGNATURE_SIZE, Codec, Decoder, LegacyLz4Decoder

INPUT_SIZE = 128 << 10  # Small, because what a decoder leaves unused is copied at each call.
FIRST_INPUT_SIZE = 4096  # Smaller still, so that a row of tiny members is not copied over and over.
PIECE_SIZE = 1 << 20
UNRESERVED_SIZE = 2 << 20  # of a member's content; a window takes memory only as it fills
FIRMWARE_TRAILER = struct.Struct(">4s8xI")
MAX_FIRMWARE_TRAILERS_SIZE = 256 << 10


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


@dataclass(frozen=True)
class Member:
    """A file of an archive. Its content can be read until the next member is taken. Its name is never a path."""

    name: str
    content: Lookahead


class Decoded:
    """The content of one or more members, each of which zeros may follow. It ends only once the source has.

    `checkpoint` is told how many bytes each step of the work gave or passed over. With `is_started`
    the first member has no signature.
    """

    def __init__(
        self, source: Readable, codec: Codec, checkpoint: Callable[[int], None], *, is_started: bool = False
    ) -> None:
        self._source, self._codec, self._checkpoint = Lookahead(source), codec, checkpoint
        self._input_size, self._head, self._produced = FIRST_INPUT_SIZE, b"", 0
        self._decoder: Decoder | None = codec.new_decoder() if is_started else None

    def read(self, size: int, /) -> bytes:
        while decoder := self._decoder or self._next_member():
            if isinstance(decoder, LegacyLz4Decoder) and self._ends_between_blocks(decoder):
                break
            output = self._decode(decoder, size)
            self._checkpoint(len(output))
            self._decoder = None if decoder.eof else decoder
            if decoder.eof:
                self._source.put_back(decoder.unused_data)
            if output:
                return output
        return b""

    def _ends_between_blocks(self, decoder: LegacyLz4Decoder) -> bool:
        return decoder.needs_input and decoder.is_between_blocks and not self._source.peek(1)

    def _decode(self, decoder: Decoder, size: int) -> bytes:
        data = b""
        if decoder.needs_input and not (data := self._source.read(self._input_size)):
            raise InvalidImageData(f"The {self._codec.name} data is truncated.")
        self._input_size = min(2 * self._input_size, INPUT_SIZE)
        self._head += data[: FIRST_INPUT_SIZE - len(self._head)]
        try:
            output = decoder.decompress(data, size)
        except self._codec.error as error:
            raise self._codec.refusal(error) from None
        if self._produced <= UNRESERVED_SIZE < self._produced + len(output):
            reserve_memory(self._codec.memory(self._head), self)
        self._produced += len(output)
        return output

    def _next_member(self) -> Decoder | None:
        while self._source.peek(1) == b"\0":
            piece = self._source.read(INPUT_SIZE)
            self._source.put_back(rest := piece.lstrip(b"\0"))
            self._checkpoint(len(piece) - len(rest))
        if not (head := self._source.peek(SIGNATURE_SIZE)):
            return None
        if self._codec.signature.match(head):
            self._input_size, self._head, self._produced = FIRST_INPUT_SIZE, b"", 0
            return self._codec.new_decoder()
        rest = self._source.take(MAX_FIRMWARE_TRAILERS_SIZE)
        if self._source.peek(1) or not _is_firmware_trailers(rest):
            raise TrailingGarbage(f"The {self._codec.name} data is followed by trailing garbage.")
        return None


def _is_firmware_trailers(data: bytes) -> bool:
    """Return whether the data is what OpenWrt's fwtool appends: metadata and a signature, each before its size."""
    end = len(data)
    while end >= FIRMWARE_TRAILER.size:
        magic, size = FIRMWARE_TRAILER.unpack_from(data, end - FIRMWARE_TRAILER.size)
        if magic != b"FWx0" or not FIRMWARE_TRAILER.size <= size <= MAX_FIRMWARE_TRAILERS_SIZE:
            return False
        end -= size
    return end <= 0  # The metadata starts with zeros, which were taken for padding.
