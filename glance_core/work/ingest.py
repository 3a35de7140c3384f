"""The data path: limit, hash, inspect and write incoming image data, in one pass."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from glance_core.errors import Invalid, LimitExceeded
from glance_core.model.image import Content
from glance_core.ports import Findings, Inspection, StreamTap
from glance_core.runtime.hooks import failing_closed
from glance_core.runtime.stream import Consumer, Source, fan_out, in_chunks


@dataclass(frozen=True)
class Ceiling:
    """The most bytes that may arrive, and what to say when more do."""

    size: int
    refusal: str

    def check(self, size: int) -> None:
        if size > self.size:
            raise LimitExceeded(self.refusal)


@dataclass(frozen=True, kw_only=True)
class Intake:
    """The checks on one stream. `digests` maps hashlib names to the hex digests that the sender declared."""

    declared_size: int | None
    ceiling: Ceiling
    digests: Mapping[str, str] = field(default_factory=dict)
    hash_algorithm: str = "sha512"
    inspection: Inspection | None = None
    taps: Sequence[StreamTap] = ()

    def run(self, source: Source, writers: Sequence[Consumer]) -> Content:
        """Feed the writers. If this returns, every check has passed, and the caller may commit them."""
        taps = [failing_closed("a stream tap")(tap.feed) for tap in self.taps]
        size, digests = self._pass(source, [*writers, *taps], {"md5", self.hash_algorithm})
        findings = self.inspection.finish() if self.inspection else Findings()
        with failing_closed("a stream tap"):
            for tap in self.taps:
                tap.finish()
        return Content(
            size=size,
            virtual_size=findings.virtual_size,
            checksum=digests["md5"],
            os_hash_algo=self.hash_algorithm,
            os_hash_value=digests[self.hash_algorithm],
        )

    def count(self, source: Source, writers: Sequence[Consumer]) -> int:
        """As `run`, for data that will be hashed later: check the transfer alone, and return the size."""
        return self._pass(source, writers, set())[0]

    def _pass(self, source: Source, consumers: Sequence[Consumer], algorithms: set[str]) -> tuple[int, dict[str, str]]:
        hashes = {name: hashlib.new(name, usedforsecurity=False) for name in {*algorithms, *self.digests}}
        size = 0

        def admitted() -> Iterator[bytes]:
            nonlocal size
            for chunk in in_chunks(source):
                size += len(chunk)
                if self.declared_size is not None and size > self.declared_size:
                    raise Invalid(f"The data is longer than its declared size of {self.declared_size} bytes.")
                self.ceiling.check(size)
                if self.inspection:
                    self.inspection.feed(chunk)
                yield chunk

        fan_out(admitted(), [*(each.update for each in hashes.values()), *consumers])

        if self.declared_size not in (None, size):
            raise Invalid(f"The data ended after {size} of its declared {self.declared_size} bytes.")
        for name, declared in self.digests.items():
            if (actual := hashes[name].hexdigest()) != declared:
                raise Invalid(f"The {name} digest of the data is {actual}, not the declared {declared}.")
        return size, {name: each.hexdigest() for name, each in hashes.items()}
