"""Undoing the compression that a server applied on the way, and not that of the file itself."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from glance_core.errors import Unavailable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_SIZE = 256 << 10  # more than a zstd block, so that the head alone gives output
UNSUPPORTED = ("br", "compress", "x-compress", "dcb", "dcz")
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)

Read = Callable[[int], bytes]


class _Inflated:
    """Reads HTTP's deflate, which is zlib's format."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._zlib = file, zlib.decompressobj()

    def read1(self, size: int) -> bytes:
        while not self._zlib.eof:
            data = self._zlib.unconsumed_tail or self._file.read1(HEAD_SIZE)
            if output := self._zlib.decompress(data, size):
                return output
            if not data and not self._zlib.eof:
                raise EOFError
        if self._zlib.unused_data or self._file.read(1):
            raise zlib.error
        return b""


@dataclass(frozen=True)
class _Coding:
    magic: bytes
    suffixes: tuple[str, ...]
    open: Callable[[io.BufferedReader], Any]


_GZIP = _Coding(b"\x1f\x8b", (".gz", ".tgz", ".gzip"), lambda file: gzip.GzipFile(fileobj=file))
_CODINGS = {
    "gzip": _GZIP,
    "x-gzip": _GZIP,
    "zstd": _Coding(b"\x28\xb5\x2f\xfd", (".zst", ".zstd", ".tzst"), zstd.ZstdFile),
    "deflate": _Coding(b"", (), _Inflated),
}


class _File(io.RawIOBase):
    def __init__(self, head: bytes, read: Read) -> None:
        self._head, self._read = io.BytesIO(head), read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._head.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)


def decoded(read: Read, header: str, paths: Sequence[str], host: str) -> Read | None:
    """Return a reader of the file as published, or None if `header` asks for nothing and `read` is untouched.

    Like browsers, it ignores what is not a content coding at all, such as `UTF-8` or `aws-chunked`.
    """
    names = [name.strip() for name in header.lower().split(",")]
    names = [name for name in names if name in _CODINGS or name in UNSUPPORTED]
    if len(names) > 1 or set(names) & set(UNSUPPORTED):
        raise Unavailable(f"{host} sends the content encoding {', '.join(names[:9])}, which is not supported.")
    return _decoding(read, names[0], paths, host) if names else None


def _decoding(read: Read, name: str, paths: Sequence[str], host: str) -> Read:
    coding, head = _CODINGS[name], bytearray()
    while len(head) < HEAD_SIZE and (piece := read(HEAD_SIZE - len(head))):
        head += piece
    file: io.BufferedReader = io.BufferedReader(_File(bytes(head), read))
    # Many servers label disk.gz as "encoded with gzip". It was compressed on the way only if there is a gzip inside.
    is_named_so = any(path.lower().endswith(coding.suffixes) for path in paths)
    if not head.startswith(coding.magic) or (is_named_so and not _holds_another(coding, bytes(head))):
        return file.read1
    decoder = coding.open(file)

    def read_decoded(size: int) -> bytes:
        try:
            return bytes(decoder.read1(size))
        except _DAMAGE:
            raise Unavailable(f"The {name} content encoding from {host} is damaged or cut short.") from None

    return read_decoded


def _holds_another(coding: _Coding, head: bytes) -> bool:
    try:
        return bool(coding.open(io.BufferedReader(io.BytesIO(head))).read1(len(coding.magic)) == coding.magic)
    except _DAMAGE:
        return False
