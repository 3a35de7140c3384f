"""Reading a zip archive by the directory at its end."""

import copy
import io
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from glance_core.errors import InvalidImageData
from glance_plugins.archives import zip_entries
from glance_plugins.archives.streams import Lookahead, Member, Readable

SPLIT_MARKER_SIZE = 4
END_SIGNATURE, END_SIZE, MAX_COMMENT_SIZE = b"PK\x05\x06", 22, 0xFFFF
MAX_READ_SIZE = 1 << 20
OTHER_METHODS = {9: "Deflate64", 98: "PPMd"}


class ZipArchive:
    """An open archive. `files` are its entries, less folders and links."""

    def __init__(self, path: Path, checkpoint: Callable[[], None]) -> None:
        with ExitStack() as stack, _refusing_damage():
            file = stack.enter_context(_ArchiveFile(path, checkpoint))
            self._archive = stack.enter_context(zipfile.ZipFile(file))
            entries = self._archive.infolist()
            if min((entry.header_offset for entry in entries), default=0) > SPLIT_MARKER_SIZE:
                raise InvalidImageData("The zip archive is damaged, or is several archives joined together.")
            self._cleanup = stack.pop_all()
        self.files = [
            entry
            for entry in entries
            if not entry.filename.endswith(("/", "\\")) and not stat.S_ISLNK(entry.external_attr >> 16)
        ]

    def open(self, entry: zipfile.ZipInfo, checkpoint: Callable[[int], None]) -> Member:
        method = entry.compress_type
        if entry.flag_bits & zip_entries.ENCRYPTED:
            raise InvalidImageData("The zip archive is encrypted.")
        if method != zip_entries.STORED and method not in zip_entries.METHODS:
            raise InvalidImageData(
                f"The zip archive is packed with {OTHER_METHODS.get(method, f'method {method}')}, which is not "
                "supported; unpack it, or pack it with deflate, bzip2, LZMA, xz or zstd."
            )
        as_stored = copy.copy(entry)  # so that zipfile gives the packed bytes, and has no checksum to compare
        as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del as_stored.CRC
        with _refusing_damage():
            raw = self._cleanup.enter_context(self._archive.open(as_stored))
            content = zip_entries.unpacked(raw, method, entry.flag_bits, entry.file_size, checkpoint)
        return Member(entry.filename, Lookahead(_Checked(content, entry), entry.file_size))

    def close(self) -> None:
        self._cleanup.close()


class _Checked:
    """An entry's content, which must have the size and the checksum that the directory gives."""

    def __init__(self, content: Readable, entry: zipfile.ZipInfo) -> None:
        self._content, self._entry, self._size, self._crc = content, entry, 0, 0

    def read(self, size: int, /) -> bytes:
        with _refusing_damage():
            piece = self._content.read(min(size, MAX_READ_SIZE))
            self._size, self._crc = self._size + len(piece), zlib.crc32(piece, self._crc)
            is_whole = (self._size, self._crc) == (self._entry.file_size, self._entry.CRC)
            if self._size > self._entry.file_size or not (piece or is_whole):
                raise zipfile.BadZipFile("a file has the wrong size or checksum")
        return piece


class _ArchiveFile(io.FileIO):
    """The archive as zipfile may see it: without the zeros that pad it, and a little at a time."""

    def __init__(self, path: Path, checkpoint: Callable[[], None]) -> None:
        with path.open("rb") as file:
            self._end = _end_of_archive(file, checkpoint)
        self._checkpoint = checkpoint
        super().__init__(path)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            return super().seek(self._end + offset)
        if whence == os.SEEK_SET and not 0 <= offset <= self._end:
            raise zipfile.BadZipFile("an offset points outside it")
        return super().seek(offset, whence)

    def read(self, size: int | None = -1, /) -> bytes:
        self._checkpoint()
        left = max(self._end - self.tell(), 0)
        size = left if size is None or size < 0 else min(size, left)
        if size > MAX_READ_SIZE:  # zipfile takes the whole directory in one read
            raise InvalidImageData("The zip archive has too many entries: its directory is larger than 1 MiB.")
        return super().read(size)


def _end_of_archive(file: io.BufferedReader, checkpoint: Callable[[], None]) -> int:
    size = padding_start = file.seek(0, os.SEEK_END)
    content = b""
    while padding_start and not content:
        checkpoint()
        start = file.seek(max(padding_start - MAX_READ_SIZE, 0))
        content = file.read(padding_start - start).rstrip(b"\0")
        padding_start = start + len(content)

    start = file.seek(max(padding_start - END_SIZE - MAX_COMMENT_SIZE, 0))
    tail = file.read(padding_start - start + END_SIZE)
    if (record := tail.rfind(END_SIGNATURE)) < 0:
        raise InvalidImageData("The zip archive has no directory at its end: it is truncated, or has trailing garbage.")
    comment_size = int.from_bytes(tail[record + END_SIZE - 2 : record + END_SIZE], "little")
    end = start + record + END_SIZE + comment_size
    if end > size:
        raise InvalidImageData("The zip archive is truncated.")
    if end < padding_start:
        raise InvalidImageData("The zip archive is followed by trailing garbage.")
    return end


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InvalidImageData("The zip archive is truncated.") from None
    except (zipfile.BadZipFile, zlib.error, struct.error, ValueError, NotImplementedError) as error:
        raise InvalidImageData(f"The zip archive is damaged ({str(error)[:200]}).") from None
