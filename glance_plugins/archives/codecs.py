"""The compression formats that can be read as they arrive."""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from glance_core.errors import InvalidImageData

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SIGNATURE_SIZE = 10
MAX_WINDOW_LOG = 28  # xz -9e needs 26; zstd --ultra -22 and --long need 27
MAX_WINDOW = 1 << MAX_WINDOW_LOG
XZ_OVERHEAD = 1 << 20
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

    def refusal(self, error: Exception) -> InvalidImageData:
        if WINDOW_TOO_LARGE.search(str(error)):
            return InvalidImageData(
                f"The {self.name} data needs more than {MAX_WINDOW >> 20} MiB of memory to unpack; "
                "compress it with a smaller window or dictionary."
            )
        return InvalidImageData(f"The {self.name} data is damaged ({error}).")


class _GzipDecoder:
    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int, /) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(output) < max_length
        return output


def _xz_decoder() -> Decoder:
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_WINDOW + XZ_OVERHEAD)


def _zstd_decoder() -> Decoder:
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: MAX_WINDOW_LOG})


CODECS = (
    Codec("gzip", re.compile(rb"\x1f\x8b\x08"), _GzipDecoder, zlib.error),
    Codec("xz", re.compile(rb"\xfd7zXZ\x00"), _xz_decoder, lzma.LZMAError),
    # A frame, or a skippable frame, with which pzstd starts.
    Codec("zstd", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), _zstd_decoder, zstd.ZstdError),
    # The header, then a block or the end of the stream.
    Codec("bzip2", re.compile(rb"BZh[1-9](?:1AY&SY|\x17\x72\x45\x38\x50\x90)"), bz2.BZ2Decompressor, OSError),
)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in CODECS if codec.signature.match(head)), None)
