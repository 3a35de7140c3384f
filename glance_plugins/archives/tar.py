"""Reading the files of a tar archive as it arrives."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO, cast

from glance_core.errors import InvalidImageData
from glance_plugins.archives.streams import Lookahead, Member

BLOCK = tarfile.BLOCKSIZE
MAX_HEADER_SIZE = 4 << 20  # of one member: the map of a sparse file with some 170,000 holes
MAX_NAME_SIZE = 4096
MAX_GLOBAL_FIELDS = 100
MAX_MEMBERS = 200_000
PAX_RECORD = re.compile(rb"(\d{1,9}) [^=]{1,300}=")
LONG_NUMBER = re.compile(rb"(?<!\d)\d{100}")
FIRST_CHUNK = ".000000000"
TRUNCATED = "The tar archive is truncated."


def is_tar(head: bytes) -> bool:
    """Return whether the data starts with a tar header. The oldest kind has no signature, only its checksum."""
    try:
        return bool(tarfile.TarInfo.frombuf(head[:BLOCK], "utf-8", "replace").name)
    except tarfile.HeaderError:
        return False


def members(source: Lookahead) -> Iterator[Member]:
    """Yield each regular file, with the holes of a sparse one filled in, and the chunks of an OVA's file joined."""
    files = _files(source)
    member = next(files, None)
    while member:
        if member.name.endswith(FIRST_CHUNK):
            chunks = _Chunks(member, files)
            yield Member(chunks.name, Lookahead(chunks))
            while chunks.next_chunk():
                pass
            member = chunks.member
        else:
            yield member
            member = next(files, None)


class _Chunks:
    """A large file of an OVA, which is cut into members with numbers after their names."""

    def __init__(self, first: Member, files: Iterator[Member]) -> None:
        self.name, self._files, self._number = first.name.removesuffix(FIRST_CHUNK), files, 0
        self.member: Member | None = first
        self._has_ended = False

    def read(self, size: int, /) -> bytes:
        while self.member and not self._has_ended:
            if piece := self.member.content.read(size):
                return piece
            self.next_chunk()
        return b""

    def next_chunk(self) -> bool:
        if not self._has_ended:
            self.member, self._number = next(self._files, None), self._number + 1
            self._has_ended = not self.member or self.member.name != f"{self.name}.{self._number:09}"
        return not self._has_ended


def _files(source: Lookahead) -> Iterator[Member]:
    file = _ArchiveFile(source)
    with file.reading_headers():
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], file), tarinfo=_Entry, encoding="utf-8", errors="replace")
    for _ in range(MAX_MEMBERS):
        with file.reading_headers():
            if entry := archive.next():
                _correct_sizes(cast(_Entry, entry), archive)
        if entry is None:
            if file.last_header.strip(b"\0"):  # tarfile takes a bad header for the end
                raise InvalidImageData(TRUNCATED if len(file.last_header) < BLOCK else _damaged("a bad header"))
            return
        archive.members.clear()  # type: ignore[attr-defined]
        if len(archive.pax_headers) > MAX_GLOBAL_FIELDS:
            raise InvalidImageData(_damaged("too many global fields"))
        if entry.isreg():
            _check_extents(entry, stored_size=archive.offset - entry.offset_data)
            content = _Content(cast(IO[bytes], archive.extractfile(entry)), entry.size)
            yield Member(entry.name, Lookahead(content, entry.size))
    raise InvalidImageData(f"The tar archive has more than {MAX_MEMBERS} members.")


class _Entry(tarfile.TarInfo):
    """An entry that knows where its header ends, which in a sparse file is before the map of holes."""

    header_end = 0

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:  # tarfile's hook for subclasses
        self.header_end = archive.fileobj.tell()
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def _correct_sizes(entry: _Entry, archive: tarfile.TarFile) -> None:
    """Tell apart the two sizes in the pax header of a sparse file with 8 GiB of data or more. tarfile mixes them up."""
    fields = entry.pax_headers
    if entry.isreg() and entry.sparse is not None and "size" in fields:
        stored_size = int(fields["size"])
        entry.size = int(fields.get("GNU.sparse.realsize") or fields.get("GNU.sparse.size") or stored_size)
        archive.offset = entry.header_end + stored_size + -stored_size % BLOCK


def _check_extents(entry: tarfile.TarInfo, stored_size: int) -> None:
    extents = [(0, entry.size)] if entry.sparse is None else cast(list[tuple[int, int]], entry.sparse)
    extents = [extent for extent in extents if extent[1]]
    edges = [0, *(edge for start, size in extents for edge in (start, start + size)), entry.size, 1 << 62]
    if any(first > second for first, second in pairwise(edges)) or sum(size for _, size in extents) > stored_size:
        raise InvalidImageData(_damaged("a member's size or map of holes is wrong"))
    if entry.sparse is not None:
        entry.sparse = extents  # type: ignore[assignment]


class _Content:
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size

    def read(self, size: int, /) -> bytes:
        return self._file.read(size)

    def skip(self, size: int, /) -> int:
        start = self._file.tell()
        return self._file.seek(min(start + size, self._size)) - start


class _ArchiveFile:
    """The archive as tarfile may see it: forwards only, and with a limit on headers, which it holds in memory."""

    def __init__(self, source: Lookahead) -> None:
        self._source, self._start = source, source.position
        self._header_room: int | None = None
        self.last_header = b""

    @contextmanager
    def reading_headers(self) -> Iterator[None]:
        self._header_room = MAX_HEADER_SIZE
        try:
            yield
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
            raise InvalidImageData(_damaged("a bad header") if self._source.peek(1) else TRUNCATED) from None
        finally:
            self._header_room = None

    def tell(self) -> int:
        return self._source.position - self._start

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int) -> None:
        if (distance := offset - self.tell()) < 0:
            raise InvalidImageData(_damaged("its members overlap"))
        self._source.skip(distance)

    def read(self, size: int) -> bytes:
        if self._header_room is None:
            if len(data := self._source.take(size)) < size:
                raise InvalidImageData(TRUNCATED)
            return data
        if not 0 <= size <= self._header_room:
            raise InvalidImageData(f"The tar archive has a header of more than {MAX_HEADER_SIZE >> 20} MiB.")
        self._header_room -= size
        self.last_header = self._source.take(size)
        if len(self.last_header) == size > MAX_NAME_SIZE and not _is_pax(self.last_header):
            raise InvalidImageData(_damaged("a bad extended header"))
        return self.last_header


def _is_pax(data: bytes) -> bool:
    """Return whether the data is well-formed pax records. Before 3.11.10, tarfile takes quadratic time on others."""
    position, end = 0, len(data.rstrip(b"\0"))
    while (record := PAX_RECORD.match(data, position)) and position + int(record[1]) > record.end():
        position += int(record[1])
    return position == end and not LONG_NUMBER.search(data)


def _damaged(how: str) -> str:
    return f"The tar archive is damaged ({how})."
