"""The entries of a zip archive: unpacking one, and finding them in a stream, without the directory at its end."""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from glance_core.errors import InvalidImageData
from glance_plugins.archives.codecs import BZIP2, LZMA, XZ, ZSTD, Codec, ZlibDecoder
from glance_plugins.archives.streams import INPUT_SIZE, Decoded, Lookahead, Member, Readable

# An entry, perhaps behind the marker of an archive that was meant to be split; or the end record of an empty one.
SIGNATURE = re.compile(rb"(?:PK\x07\x08|PK00)?PK\x03\x04|PK\x05\x06\x00{6}")
ENTRY, DESCRIPTOR = b"PK\x03\x04", b"PK\x07\x08"
HEADER = struct.Struct("<6xHH8xIIHH")
ENCRYPTED, LZMA_HAS_END_MARKER, HAS_DESCRIPTOR = 1, 2, 8
ZIP64_FIELD, SEE_ZIP64 = 1, 0xFFFFFFFF
STORED = 0
DEFLATE = Codec("deflate", re.compile(b""), partial(ZlibDecoder, -zlib.MAX_WBITS), zlib.error)
METHODS = {8: DEFLATE, 12: BZIP2, 14: LZMA, 93: ZSTD, 95: XZ}
TRUNCATED = "The zip archive is truncated."


def unpacked(raw: Readable, method: int, flags: int, size: int, checkpoint: Callable[[int], None]) -> Readable:
    """Return the content of an entry that is `STORED` or packed by one of `METHODS`.

    zipfile is not used for this, since with bzip2 and LZMA it expands all the input of a read at once.
    """
    if method == STORED:
        return raw
    source, codec = Lookahead(raw), METHODS[method]
    if codec is LZMA:  # Its header becomes that of an .lzma file.
        length = b"\xff" * 8 if flags & LZMA_HAS_END_MARKER else size.to_bytes(8, "little")
        source.put_back(source.take(9)[4:] + length)
    return Decoded(source, replace(codec, name="zip"), checkpoint, is_started=True)


def members(source: Lookahead, checkpoint: Callable[[int], None]) -> Iterator[Member]:
    """Yield each file that is neither encrypted nor packed by an unknown method."""
    if not source.peek(4).startswith(ENTRY):
        source.skip(4)
    while source.peek(4) == ENTRY:
        if len(header := source.take(HEADER.size)) < HEADER.size:
            raise InvalidImageData(TRUNCATED)
        flags, method, packed_size, size, name_size, extra_size = HEADER.unpack(header)
        name, extra = source.take(name_size).decode(errors="replace"), source.take(extra_size)
        if SEE_ZIP64 in (size, packed_size):
            size, packed_size = _zip64_sizes(extra)
        raw = Lookahead(_UpToDescriptor(source) if flags & HAS_DESCRIPTOR else _Part(source, packed_size))
        is_readable = not flags & ENCRYPTED and (method == STORED or method in METHODS) and raw.peek(1)
        yield Member(name, Lookahead(unpacked(raw, method, flags, size, checkpoint) if is_readable else _Part(raw, 0)))
        raw.skip(1 << 64)


def _zip64_sizes(extra: bytes) -> tuple[int, int]:
    while len(extra) >= 20:
        kind, length, size, packed_size = struct.unpack_from("<HHQQ", extra)
        if kind == ZIP64_FIELD:
            return size, packed_size
        extra = extra[4 + length :]
    raise InvalidImageData("The zip archive is damaged (an entry has no size).")


class _Part:
    def __init__(self, source: Lookahead, size: int) -> None:
        self._source, self._left = source, size

    def read(self, size: int, /) -> bytes:
        piece = self._source.read(min(size, self._left)) if self._left else b""
        if self._left and not piece:
            raise InvalidImageData(TRUNCATED)
        self._left -= len(piece)
        return piece

    def skip(self, size: int, /) -> int:
        size = min(size, self._left)
        if self._source.skip(size) < size:
            raise InvalidImageData(TRUNCATED)
        self._left -= size
        return size


class _UpToDescriptor:
    """An entry whose size follows it. It ends at the descriptor that gives the number of bytes before it."""

    def __init__(self, source: Lookahead) -> None:
        self._source, self._start, self._has_ended = source, source.position, False

    def read(self, size: int, /) -> bytes:
        if self._has_ended:
            return b""
        size = min(size, INPUT_SIZE)
        ahead, passed = self._source.peek(size + 28), self._source.position - self._start
        if not ahead:
            raise InvalidImageData(TRUNCATED)
        for found in re.finditer(re.escape(DESCRIPTOR), ahead[: size + 3]):
            at = found.start()
            if ahead.startswith(struct.pack("<I", (passed + at) & SEE_ZIP64), at + 8):
                piece, self._has_ended = self._source.take(at), True
                is_short = ahead.startswith((ENTRY, b"PK\x01\x02"), at + 16)
                self._source.skip(16 if is_short else 24)
                return piece
        return self._source.take(size)
