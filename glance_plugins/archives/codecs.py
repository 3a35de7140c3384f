"""The compression formats that can be read as they arrive."""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import lz4.block
import lz4.frame

from glance_core.errors import InvalidImageData

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SIGNATURE_SIZE = 14
MAX_WINDOW_LOG = 28  # xz -9e needs 26; zstd --ultra -22 and --long need 27
MAX_WINDOW = 1 << MAX_WINDOW_LOG
XZ_OVERHEAD = 1 << 20
SMALL_MEMORY = 8 << 20  # about what bzip2 and lz4 take at most
LEGACY_LZ4_MAGIC, LEGACY_LZ4_BLOCK = b"\x02\x21\x4c\x18", 8 << 20
# Neither library has an error class for this.
WINDOW_TOO_LARGE = re.compile("Memory usage limit|too much memory")


class Decoder(Protocol):
    """Decodes one member of a stream, and keeps the input that it has not used yet."""

    @property
    def eof(self) -> bool: ...

    @property
    def needs_input(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


@dataclass(frozen=True)
class Codec:
    name: str
    signature: re.Pattern[bytes]
    new_decoder: Callable[[], Decoder]
    error: type[Exception]
    with_window: Callable[[int], Decoder] | None = None  # a decoder that allows a window of 2 to that power

    def memory(self, head: bytes) -> int:
        """Return about how much it takes to decode the member that starts so. The libraries tell only by refusing."""
        if self.with_window is None:
            return SMALL_MEMORY
        for window_log in range(SMALL_MEMORY.bit_length() - 1, MAX_WINDOW_LOG):
            with suppress(self.error):
                self.with_window(window_log).decompress(head, 1)
                return 1 << window_log
        return MAX_WINDOW

    def refusal(self, error: Exception) -> InvalidImageData:
        if WINDOW_TOO_LARGE.search(str(error)):
            return InvalidImageData(
                f"The {self.name} data needs more than {MAX_WINDOW >> 20} MiB of memory to unpack; "
                "compress it with a smaller window or dictionary."
            )
        return InvalidImageData(f"The {self.name} data is damaged ({error}).")


class ZlibDecoder:
    def __init__(self, window_bits: int) -> None:
        self._zlib = zlib.decompressobj(window_bits)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(output) < max_length
        return output


class _Lz4Decoder:
    def __init__(self) -> None:
        self._lz4 = lz4.frame.LZ4FrameDecompressor()
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        output: bytes = self._lz4.decompress(data, max_length)
        self.eof, self.unused_data = self._lz4.eof, self._lz4.unused_data or b""
        self.needs_input = self._lz4.needs_input and len(output) < max_length
        return output


class LegacyLz4Decoder:
    """Decodes what `lz4 -l` writes: blocks that each follow their size. Nothing marks the end but a short block."""

    def __init__(self) -> None:
        self._input, self._output, self._is_last = bytearray(), memoryview(b""), False
        self.eof, self.needs_input, self.unused_data = False, True, b""

    @property
    def is_between_blocks(self) -> bool:
        return not self._input

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        self._input += data
        if not self._output:
            self._next_block()
        output, self._output = bytes(self._output[:max_length]), self._output[max_length:]
        self.needs_input, self.eof = not output, self._is_last and not self._output
        self.unused_data = bytes(self._input) if self.eof else b""
        return output

    def _next_block(self) -> None:
        while self._input.startswith(LEGACY_LZ4_MAGIC):
            del self._input[:4]
        end = 4 + int.from_bytes(self._input[:4], "little")
        if len(self._input) >= 4 and end > 2 * LEGACY_LZ4_BLOCK:
            raise lz4.block.LZ4BlockError("a block is too large")
        if len(self._input) >= end:
            self._output = memoryview(lz4.block.decompress(self._input[4:end], LEGACY_LZ4_BLOCK))
            self._is_last = len(self._output) < LEGACY_LZ4_BLOCK
            del self._input[:end]


def _lzma_decoder(container: int, window_log: int = MAX_WINDOW_LOG) -> Decoder:
    return lzma.LZMADecompressor(container, memlimit=(1 << window_log) + XZ_OVERHEAD)


def _zstd_decoder(window_log: int = MAX_WINDOW_LOG) -> Decoder:
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: window_log})


_xz_decoder, _alone_decoder = partial(_lzma_decoder, lzma.FORMAT_XZ), partial(_lzma_decoder, lzma.FORMAT_ALONE)

GZIP = Codec("gzip", re.compile(rb"\x1f\x8b\x08"), partial(ZlibDecoder, 16 + zlib.MAX_WBITS), zlib.error)
XZ = Codec("xz", re.compile(rb"\xfd7zXZ\x00"), _xz_decoder, lzma.LZMAError, _xz_decoder)
# It has no signature: these are the usual properties, a dictionary size, and the length or none.
LZMA = Codec(
    "lzma",
    re.compile(rb"\x5d\x00\x00(?!\x00\x00)..(?:\xff{8}|.{5}\x00{3})\x00", re.DOTALL),
    _alone_decoder,
    lzma.LZMAError,
    _alone_decoder,
)
# A frame, or a skippable frame, with which pzstd starts.
ZSTD = Codec(
    "zstd", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), _zstd_decoder, zstd.ZstdError, _zstd_decoder
)
# The header, then a block or the end of the stream.
BZIP2 = Codec("bzip2", re.compile(rb"BZh[1-9](?:1AY&SY|\x17\x72\x45\x38\x50\x90)"), bz2.BZ2Decompressor, OSError)
LZ4 = Codec("lz4", re.compile(rb"\x04\x22\x4d\x18"), _Lz4Decoder, RuntimeError)
LEGACY_LZ4 = Codec("lz4", re.compile(re.escape(LEGACY_LZ4_MAGIC)), LegacyLz4Decoder, lz4.block.LZ4BlockError)
CODECS = (GZIP, XZ, LZMA, ZSTD, BZIP2, LZ4, LEGACY_LZ4)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in CODECS if codec.signature.match(head)), None)
