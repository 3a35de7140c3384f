"""One test for each promise of the inspector port."""

import struct
import tracemalloc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise, repeat, zip_longest

import pytest

from glance_core.errors import InvalidImageData
from glance_core.ports import Findings, Inspect, Inspection, Inspector, Sampling
from glance_core.testing._shared import MIB, THREADS, Contract, assert_fit_for_users, at_once, noise

Sample = tuple[str, bytes]


def _cut(data: bytes, size: int) -> Iterator[bytes]:
    """Cut the head of the data into pieces of `size`, and the rest into large ones, to save minutes."""
    head = min(len(data), size * 2000)
    starts = [*range(0, head, size), *range(head, len(data), MIB), len(data)]
    return (data[start:end] for start, end in pairwise(starts))


def _begin(inspector: Inspector, disk_format: str) -> Inspection:
    return inspector.begin(Inspect(disk_format=disk_format, container_format="bare"))


def _verdict(inspector: Inspector, disk_format: str, chunks: Iterable[bytes | memoryview]) -> Findings | None:
    """Inspect the chunks and return the findings, or None if the data is refused."""
    inspection = _begin(inspector, disk_format)
    with suppress(InvalidImageData):
        for chunk in chunks:
            inspection.feed(chunk)
        findings = inspection.finish()
        assert isinstance(findings, Findings)
        return findings
    return None


class InspectorContract(Contract):
    """The contract suite for an inspector. Supply the fixture `inspector`.

    `accepted` and `refused` are each a disk format and its bytes: a raw disk, and a qcow2 with a backing file.
    Override them for other rules, and `virtual_size` with what the inspector finds in the accepted one.
    """

    @pytest.fixture
    def accepted(self) -> Sample:
        return "raw", noise(MIB + 512)

    @pytest.fixture
    def virtual_size(self, accepted: Sample) -> int | None:
        return len(accepted[1])

    @pytest.fixture
    def refused(self) -> Sample:
        backing_file = b"another.qcow2"
        header = struct.pack(">4sIQIIQ", b"QFI\xfb", 2, 512, len(backing_file), 16, MIB)
        return "qcow2", (header.ljust(512, b"\0") + backing_file).ljust(1 << 18, b"\0")

    def test_finds_the_virtual_size(self, inspector: Inspector, accepted: Sample, virtual_size: int | None) -> None:
        assert _verdict(inspector, accepted[0], [accepted[1]]) == Findings(virtual_size=virtual_size)

    def test_refuses_with_a_reason(self, inspector: Inspector, refused: Sample, secrets: Sequence[str]) -> None:
        def inspect() -> None:
            inspection = _begin(inspector, refused[0])
            inspection.feed(refused[1])
            inspection.finish()

        with pytest.raises(InvalidImageData) as refusal:
            inspect()
        assert_fit_for_users(refusal.value, secrets)

    @pytest.mark.parametrize("size", [1, 7, 512, 65537])
    def test_how_the_stream_is_cut_does_not_matter(
        self, inspector: Inspector, accepted: Sample, refused: Sample, size: int
    ) -> None:
        for disk_format, data in (accepted, refused):
            assert _verdict(inspector, disk_format, _cut(data, size)) == _verdict(inspector, disk_format, [data])

    def test_judging_by_ranges_agrees_with_reading_everything(
        self, inspector: Inspector, accepted: Sample, refused: Sample
    ) -> None:
        if not isinstance(inspector, Sampling):
            return

        def is_safe(disk_format: str, data: bytes, *, by_ranges: bool) -> bool:
            def read(offset: int, length: int) -> bytes:
                assert 0 <= offset <= offset + length <= len(data)
                return data[offset : offset + length]

            request = Inspect(disk_format=disk_format, container_format="bare", safety_only=True)
            with suppress(InvalidImageData):
                if by_ranges:
                    inspector.check_safety(request, len(data), read)
                else:
                    (inspection := inspector.begin(request)).feed(data)
                    inspection.finish()
                return True
            return False

        assert is_safe(*accepted, by_ranges=True)
        assert is_safe(*refused, by_ranges=True) == is_safe(*refused, by_ranges=False)

    def test_does_not_keep_the_callers_buffer(self, inspector: Inspector, accepted: Sample, refused: Sample) -> None:
        def lent(data: bytes) -> Iterator[memoryview]:
            for piece in _cut(data, 4096):
                yield memoryview(buffer := bytearray(piece))
                buffer[:] = bytes(len(buffer))

        for disk_format, data in (accepted, refused):
            assert _verdict(inspector, disk_format, lent(data)) == _verdict(inspector, disk_format, [data])

    def test_damaged_data_gets_a_verdict_and_no_other_error(
        self, inspector: Inspector, accepted: Sample, refused: Sample
    ) -> None:
        for disk_format, data in (accepted, refused):
            for length in (0, 1, 4, 8, 20, 100, 511, len(data) // 2):
                for tail in (b"", b"\xff" * 4096, noise(4096)):
                    _verdict(inspector, disk_format, filter(None, [data[:length] + tail]))

    def test_memory_does_not_grow_with_the_stream(self, inspector: Inspector, accepted: Sample) -> None:
        _verdict(inspector, accepted[0], [accepted[1]])  # lazy imports are not counted
        tracemalloc.start()
        try:
            _verdict(inspector, accepted[0], chain([accepted[1]], map(bytes, repeat(MIB, 96))))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

        assert peak < 48 * MIB

    def test_inspections_do_not_disturb_each_other(
        self, inspector: Inspector, accepted: Sample, refused: Sample, virtual_size: int | None
    ) -> None:
        def beside_another(number: int) -> Findings:
            inspection, other = _begin(inspector, accepted[0]), _begin(inspector, refused[0])
            for piece, others in zip_longest(_cut(accepted[1], 65536), _cut(refused[1], 65536)):
                if piece:
                    inspection.feed(piece)
                if others:
                    with suppress(InvalidImageData):
                        other.feed(others)
            return inspection.finish()

        assert at_once(beside_another) == [Findings(virtual_size=virtual_size)] * THREADS
