"""The data path: limit, hash, inspect and write incoming image data, in one pass."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from glance_core.errors import Invalid, LimitExceeded
from glance_core.model.image import Content
from glance_core.ports import Inspection, StreamTap, Writer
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
    digests: Mapping[str, str]
    ceiling: Ceiling
    hash_algorithm: str
    inspection: Inspection
    taps: Sequence[StreamTap]

    def run(self, source: Source, writers: Sequence[Writer]) -> Content:
        """Feed the writers. If this returns, every check has passed, and the caller may commit them."""
        names = {"md5", self.hash_algorithm, *self.digests}
        hashes = {name: hashlib.new(name, usedforsecurity=False) for name in names}
        size = 0

        def admitted() -> Iterator[bytes]:
            nonlocal size
            for chunk in in_chunks(source):
                size += len(chunk)
                if self.declared_size is not None and size > self.declared_size:
                    raise Invalid(f"The data is longer than its declared size of {self.declared_size} bytes.")
                self.ceiling.check(size)
                self.inspection.feed(chunk)
                yield chunk

        consumers: list[Consumer] = [each.update for each in hashes.values()]
        consumers += [writer.write for writer in writers]
        consumers += [failing_closed("a stream tap")(tap.feed) for tap in self.taps]
        fan_out(admitted(), consumers)

        # Damage in transit first: it would explain any other refusal.
        if self.declared_size not in (None, size):
            raise Invalid(f"The data ended after {size} of its declared {self.declared_size} bytes.")
        for name, declared in self.digests.items():
            if (actual := hashes[name].hexdigest()) != declared:
                raise Invalid(f"The {name} digest of the data is {actual}, not the declared {declared}.")
        findings = self.inspection.finish()
        with failing_closed("a stream tap"):
            for tap in self.taps:
                tap.finish()
        return Content(
            size=size,
            virtual_size=findings.virtual_size,
            checksum=hashes["md5"].hexdigest(),
            os_hash_algo=self.hash_algorithm,
            os_hash_value=hashes[self.hash_algorithm].hexdigest(),
        )
