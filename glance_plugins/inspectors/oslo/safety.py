"""The safety checks alone: whether data, or a disk that is packed in it, points at other files."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from glance_core.errors import InvalidImageData, quoted
from glance_core.ports import Findings, Inspect
from glance_plugins.archives import tar, zip_entries
from glance_plugins.archives.codecs import codec_of
from glance_plugins.archives.streams import PIECE_SIZE, Decoded, Lookahead, Member, Readable, TrailingGarbage
from glance_plugins.inspectors.oslo.formats import identify, needs_tail, vhdx
from glance_plugins.inspectors.oslo.relay import Relay
from glance_plugins.inspectors.oslo.sample import HEAD_SIZE, TAIL_SIZE, WINDOW_SIZE, Sample, Sampler

# Whoever uses such an image unpacks it and opens the disks inside.
PACKED_CONTAINERS = ("compressed", "ova", "ovf")
MAX_DEPTH = 6
MAX_FILES = tar.MAX_MEMBERS
FREE_UNPACKED_SIZE, MAX_RATIO = 1 << 30, 1100  # One layer of gzip reaches 1032.


class SafetyInspection:
    def __init__(self, request: Inspect) -> None:
        self._relay = Relay(lambda stream: check(request, Lookahead(stream)))

    def feed(self, chunk: bytes | memoryview, /) -> None:
        self._relay.feed(chunk)

    def finish(self) -> Findings:
        self._relay.finish()
        return Findings()


def check_stored(request: Inspect, size: int, read: Callable[[int, int], bytes]) -> None:
    check(request, Lookahead(_Ranges(size, read), size))


def check(request: Inspect, data: Lookahead) -> None:
    """Refuse unsafe data, reading as little of it as will do."""
    _Search(request, data).visit(data, "", 0)


class _Search:
    """A walk through the layers of one image's data, with a limit on the work."""

    def __init__(self, request: Inspect, source: Lookahead) -> None:
        self._request, self._source = request, source
        self._unpacked = self._files = 0

    def visit(self, data: Lookahead, place: str, depth: int) -> None:
        self._files += 1
        if depth > MAX_DEPTH or self._files > MAX_FILES:
            raise InvalidImageData(
                f"The data has more than {MAX_DEPTH} layers of packing or {MAX_FILES} files, so it cannot be checked."
            )
        head = data.peek(HEAD_SIZE)
        is_packed = self._request.container_format in PACKED_CONTAINERS
        codec, members = (codec_of(head), self._members(data, head)) if is_packed else (None, None)
        # A tar starts with a name, which could be a disk's header too.
        sample = Sample(len(head), head, b"", b"") if codec or members else self._sample(data, head)
        for disk in identify(sample):
            if disk.hazard:
                raise InvalidImageData(f"The {disk.format} disk{place} {disk.hazard}.")
        if members:
            for member in members:
                self.visit(member.content, f" {quoted(member.name)} in the archive", depth + 1)
        elif codec:
            content = _WithoutTrailer(Decoded(data, codec, self._count))
            self.visit(Lookahead(content), place or f" in the {codec.name} data", depth + 1)

    def _members(self, data: Lookahead, head: bytes) -> Iterator[Member] | None:
        if tar.is_tar(head):
            return tar.members(data)
        return zip_entries.members(data, self._count) if zip_entries.SIGNATURE.match(head) else None

    def _sample(self, data: Lookahead, head: bytes) -> Sample:
        if len(head) < HEAD_SIZE:
            return Sample(len(head), head, b"", head[-TAIL_SIZE:])
        window, offset = b"", vhdx.locate_metadata(head)
        wants_tail = self._request.disk_format == "vhd" or needs_tail(head)
        if wants_tail and data.size is None:
            sampler = Sampler(vhdx.locate_metadata)
            while piece := data.read(PIECE_SIZE):
                sampler.feed(piece)
            return sampler.sample()
        if offset is not None and offset >= HEAD_SIZE:
            data.skip(offset)
            window = data.peek(WINDOW_SIZE)
        if wants_tail and data.size is not None:
            data.skip(data.size - TAIL_SIZE - data.position)
            return Sample(data.size, head, window, data.take(TAIL_SIZE))
        return Sample(data.size or len(head), head, window, b"")

    def _count(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > FREE_UNPACKED_SIZE + MAX_RATIO * self._source.position:
            raise InvalidImageData(
                f"The data unpacks to more than {MAX_RATIO} times its size, so it cannot be checked; "
                "pack the disk as a qcow2 or as a sparse file."
            )


class _WithoutTrailer:
    """Compressed data as gunzip reads it, which ignores what follows."""

    def __init__(self, content: Readable) -> None:
        self._content = content

    def read(self, size: int, /) -> bytes:
        with suppress(TrailingGarbage):
            return self._content.read(size)
        return b""


class _Ranges:
    """Stored data as a stream, fetched in few ranges."""

    def __init__(self, size: int, read: Callable[[int, int], bytes]) -> None:
        self._size, self._read, self._position = size, read, 0
        self._fetched = memoryview(b"")

    def read(self, size: int, /) -> bytes:
        if not self._fetched and self._position < self._size:
            self._fetched = memoryview(self._read(self._position, min(PIECE_SIZE, self._size - self._position)))
        piece = bytes(self._fetched[:size])
        self.skip(len(piece))
        return piece

    def skip(self, size: int, /) -> int:
        size = min(size, self._size - self._position)
        self._position, self._fetched = self._position + size, self._fetched[size:]
        return size
