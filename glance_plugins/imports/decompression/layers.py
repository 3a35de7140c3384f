"""Opening one layer of packing after another, down to the disk."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from glance_core.errors import InvalidImageData, LimitExceeded
from glance_core.ports import Payload, Workspace
from glance_plugins.archives import signatures, tar, zip_entries
from glance_plugins.archives.codecs import codec_of
from glance_plugins.archives.streams import PIECE_SIZE, Decoded, Lookahead, Member, Readable
from glance_plugins.imports.decompression.selection import NEVER_A_DISK, Kind, Selection, is_placeholder
from glance_plugins.imports.decompression.zip_archive import ZipArchive

MAX_LAYERS = 6
ROOM_FOR_NOTES = 1 << 20
MAX_HELD_SIZE = 256 << 20
SUFFIX = re.compile(r"\.(?:gz|xz|lzma|zstd?|bz2|lz4)\Z", re.IGNORECASE)


class Layers:
    """The archives and compression around one import's disk."""

    def __init__(self, workspace: Workspace, size_cap: int, *, disk_format: str | None, opens_tar: bool) -> None:
        self._workspace, self._size_cap, self._opens_tar = workspace, size_cap, opens_tar
        self._disk_format, self._cleanup = disk_format, ExitStack()
        self._endings: list[Callable[[], None]] = []

    def open(self, data: Lookahead, path: Path | None) -> Member:
        """Return the disk inside the data, or the data itself. `path` is a file with the same bytes, if any."""
        file = Member("", data)
        for _ in range(MAX_LAYERS + 1):
            if not (inner := self._open_one(file, path)):
                return file
            file, path = inner, None
        raise InvalidImageData(f"The data has more than {MAX_LAYERS} layers of packing.")

    def finish(self) -> None:
        """Read what follows the disk, which may be damaged or hold another disk."""
        while self._endings:
            self._endings.pop()()

    def close(self) -> None:
        self._cleanup.close()

    def _open_one(self, file: Member, path: Path | None) -> Member | None:
        data = file.content
        head = data.peek(tar.BLOCK)
        if tar.is_tar(head):
            return self._disk_in_tar(Lookahead(_Metered(data, self._meter()))) if self._opens_tar else None
        if zip_entries.SIGNATURE.match(head):
            # A zip's directory is at its end, so it cannot be read as it arrives.
            return self._disk_in_zip(path or self._spool(data))
        if (codec := codec_of(head)) and not signatures.is_boot_file(data.peek(signatures.HEAD_SIZE)):
            return Member(SUFFIX.sub("", file.name), Lookahead(Decoded(data, codec, self._meter())))
        return None

    def _disk_in_tar(self, data: Lookahead) -> Member:
        selection, members = Selection("tar"), tar.members(data)
        held: tuple[str, Path] | None = None
        for member in members:
            kind = selection.add(member)
            is_first_disk = kind is Kind.DISK and selection.disks == 1
            if is_first_disk and not self._may_be_a_companion(member):
                self._endings.append(lambda: _finish_tar(selection, members, data))
                return member
            if is_first_disk or (kind is Kind.UNKNOWN and not held):  # Only the archive's end tells if it is needed.
                held = member.name, self._spool(member.content)
        _finish_tar(selection, members, data)
        assert held
        name, path = held
        return Member(name, Lookahead(self._cleanup.enter_context(io.FileIO(path)), path.stat().st_size))

    def _may_be_a_companion(self, disk: Member) -> bool:
        """Return whether a disk is small and not of the declared format, as an ISO beside a machine's disk is.

        Passed on at once, it would be refused for its format, and the user would not learn of the other disk.
        """
        found = signatures.disk_format(signatures.unpacked_head(disk.content.peek(signatures.HEAD_SIZE))) or "raw"
        return found != self._disk_format and disk.content.size is not None and disk.content.size <= MAX_HELD_SIZE

    def _disk_in_zip(self, path: Path) -> Member:
        archive = self._cleanup.enter_context(closing(ZipArchive(path, self._workspace.checkpoint)))
        files = [entry for entry in archive.files if not NEVER_A_DISK.search(entry.filename)]
        if len(files) != 1 or not is_placeholder(archive.open(files[0], self._meter())):
            selection, meter = Selection("zip"), self._meter()
            kinds = [selection.add(archive.open(entry, meter)) for entry in files]
            selection.require_one()
            files = [files[kinds.index(Kind.DISK if selection.disks else Kind.UNKNOWN)]]
        return archive.open(files[0], self._meter())

    def _spool(self, data: Lookahead) -> Path:
        return self._workspace.spool(Payload(stream=_Metered(data, self._meter()), size=data.size))

    def _meter(self) -> Callable[[int], None]:
        """Return the function that counts one layer's bytes against the size cap, also those that are not kept."""
        total = 0

        def count(size: int) -> None:
            nonlocal total
            self._workspace.checkpoint()
            if (total := total + size) > self._size_cap + ROOM_FOR_NOTES:
                raise LimitExceeded(f"The unpacked data is larger than the image size cap of {self._size_cap} bytes.")

        return count


def _finish_tar(selection: Selection, members: Iterator[Member], data: Lookahead) -> None:
    for member in members:
        selection.add(member)
    while data.read(PIECE_SIZE):  # The layer around it has its checksum at the end.
        pass
    selection.require_one()


class _Metered:
    def __init__(self, data: Readable, count: Callable[[int], None]) -> None:
        self._data, self._count = data, count

    def read(self, size: int, /) -> bytes:
        piece = self._data.read(size)
        self._count(len(piece))
        return piece

    def close(self) -> None:
        pass
