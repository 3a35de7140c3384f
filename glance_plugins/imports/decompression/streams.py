"""Unpacking a stream in bounded memory."""

from collections.abc import Callable

from glance_core.errors import InvalidImageData
from glance_core.ports import Stream
from glance_plugins.imports.decompression.codecs import SIGNATURE_SIZE, Codec, Decoder

INPUT_SIZE = 128 << 10  # Small, because what a decoder leaves unused is copied at each call.


class Lookahead:
    """A stream whose next bytes can be seen, or put back."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._ahead, self._has_ended = stream, b"", False

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes without consuming them; fewer only at the end."""
        while len(self._ahead) < size and (piece := self._fetch(size - len(self._ahead))):
            self._ahead += piece
        return self._ahead[:size]

    def put_back(self, data: bytes) -> None:
        self._ahead = data + self._ahead

    def read(self, size: int, /) -> bytes:
        piece, self._ahead = self._ahead[:size], self._ahead[size:]
        return piece if len(piece) == size else piece + self._fetch(size - len(piece))

    def close(self) -> None:
        self._stream.close()

    def _fetch(self, size: int) -> bytes:
        piece = b"" if self._has_ended else self._stream.read(size)
        self._has_ended = not piece
        return piece


class Decoded:
    """The content of one or more members, each of which zeros may follow.

    It ends only once the source has, so that a source that verifies itself at its end gets to do so.
    """

    def __init__(
        self, source: Lookahead, codec: Codec, checkpoint: Callable[[], None], verify: Callable[[], None] | None
    ) -> None:
        self._source, self._codec, self._checkpoint, self._verify = source, codec, checkpoint, verify
        self._decoder: Decoder | None = None

    def read(self, size: int, /) -> bytes:
        try:
            return self._read(size)
        except InvalidImageData:
            if self._verify:  # A wrong digest says more: that this is not the archive that was published.
                self._verify()
            raise

    def close(self) -> None:
        self._decoder = None
        self._source.close()

    def _read(self, size: int) -> bytes:
        while decoder := self._decoder or self._next_member():
            self._checkpoint()
            output = self._decode(decoder, size)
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
            self._checkpoint()
            self._source.put_back(self._source.read(INPUT_SIZE).lstrip(b"\0"))
        if not (head := self._source.peek(SIGNATURE_SIZE)):
            return None
        if not self._codec.signature.match(head):
            raise InvalidImageData(f"The {self._codec.name} data is followed by trailing garbage.")
        return self._codec.new_decoder()
