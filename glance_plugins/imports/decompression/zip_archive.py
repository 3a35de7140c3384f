"""Reading the one file of a zip archive."""

import io
import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from glance_core.errors import InvalidImageData

SPLIT_MARKER_SIZE = 4
# An entry, perhaps behind the marker of an archive that was meant to be split; or the end record of an empty one.
SIGNATURE = re.compile(rb"(?:PK\x07\x08|PK00)?PK\x03\x04|PK\x05\x06\x00{6}")
END_SIGNATURE, END_SIZE, MAX_COMMENT_SIZE = b"PK\x05\x06", 22, 0xFFFF
FOLDER_OR_MACOS_METADATA = re.compile(r"[/\\]\Z|(?:\A|/)(?:__MACOSX/|\.DS_Store\Z)")
ENCRYPTED = 1
# With its other methods, zipfile expands all the input of a read at once.
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
MAX_READ_SIZE = 1 << 20


class OnlyFile:
    """The content of an archive's one file. Its name is never used as a path."""

    def __init__(self, path: Path, checkpoint: Callable[[], None]) -> None:
        with ExitStack() as stack, _refusing_damage():
            file = stack.enter_context(_ArchiveFile(path, checkpoint))
            archive = stack.enter_context(zipfile.ZipFile(file))
            entry = _only_file(archive.infolist())
            self._content, self.size = stack.enter_context(archive.open(entry)), entry.file_size
            self._cleanup = stack.pop_all()

    def read(self, size: int, /) -> bytes:
        with _refusing_damage():
            return self._content.read(min(size, MAX_READ_SIZE))

    def close(self) -> None:
        self._cleanup.close()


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
            raise InvalidImageData("The zip archive has too many entries; it must hold exactly one file.")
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


def _only_file(entries: list[zipfile.ZipInfo]) -> zipfile.ZipInfo:
    files = [entry for entry in entries if not FOLDER_OR_MACOS_METADATA.search(entry.filename)]
    if len(files) != 1:
        raise InvalidImageData(f"The zip archive holds {len(files)} files; it must hold exactly one file.")
    (file,) = files
    if min(entry.header_offset for entry in entries) > SPLIT_MARKER_SIZE:
        raise InvalidImageData("The zip archive is damaged, or is several archives joined together.")
    if file.flag_bits & ENCRYPTED:
        raise InvalidImageData("The zip archive is encrypted.")
    if stat.S_ISLNK(file.external_attr >> 16):
        raise InvalidImageData("The zip archive holds a symbolic link instead of a file.")
    if file.compress_type not in BOUNDED_METHODS:
        raise InvalidImageData(
            f"The zip archive uses compression method {file.compress_type}; only stored and deflated are supported."
        )
    return file


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InvalidImageData("The zip archive is truncated.") from None
    except (zipfile.BadZipFile, zlib.error, struct.error, ValueError, NotImplementedError) as error:
        raise InvalidImageData(f"The zip archive is damaged ({str(error)[:200]}).") from None
