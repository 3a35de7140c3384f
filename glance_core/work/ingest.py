"""The one way in for image data: veto, limit, hash, inspect, write and commit. Upload and import both use it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import xxhash

from glance_core import ports
from glance_core.errors import GlanceError, Invalid, quoted
from glance_core.model import state_machine
from glance_core.model.image import Content, Image, Status
from glance_core.model.integrity import fast_digest_of
from glance_core.model.values import is_usable_hash
from glance_core.ports.repository import Terms
from glance_core.runtime.hooks import failing_closed
from glance_core.runtime.stream import Consumer, Source, fan_out, in_chunks
from glance_core.work.call import Call
from glance_core.work.quota import Allowance
from glance_core.work.store_writers import StoreWriters

_FAST = "xxh3-128"


def ingest(
    call: Call,
    image: Image,
    source: Source,
    writers: StoreWriters,
    *,
    size: int | None,
    digests: Mapping[str, str] | None = None,
    from_service: bool = False,
) -> tuple[Content, Terms]:
    """Check, hash and write the data in one pass, and commit it only if every check has passed.

    `size` and `digests` are what the sender declared. The caller records `writers.committed` under the terms
    that this returns, or undoes it.
    """
    call.ask_vetoes("check_upload", image=image, size=size)
    allowance = Allowance(call, image, copies=len(writers.store_ids))
    checks = StreamChecks(
        declared_size=size,
        digests=digests or {},
        limit=allowance.check,
        hash_algorithm=image.os_hash_algo or call.settings.hashing_algorithm,
    )
    # A copy's hashes show it to be the data that was taken before, though perhaps by Glance or as a location.
    is_known = image.status in state_machine.WITH_DATA and image.checksum is not None
    taps = [] if is_known else call.hooks.ask("tap_stream", caller=call.caller, image=image)
    # A copy with no hashes is of a location, which is how Nova and Cinder add their data.
    from_service = from_service or image.status in state_machine.WITH_DATA
    declared = replace(declared_formats(image), safety_only=is_known, from_service=from_service)
    inspection = call.assembly.inspector.begin(declared)
    checks = replace(checks, taps=taps, inspection=inspection)
    for store_id in writers.store_ids:
        call.announce("image.prepare", image, store=store_id)
    allowance.check(size or 0)

    with writers:
        content = checks.run(source, writers.begin(image, size))
        # While an image is importing, its size is that of the staged data, which the steps may have changed.
        recorded = replace(image, size=None) if image.status is Status.IMPORTING else image
        state_machine.check_same_content(recorded, content)
        writers.commit()  # last: a crash must not leave rejected bytes under the image's name
    return content, replace(allowance.terms, digest=fast_digest_of(content))


def announce_failure(call: Call, image: Image, writers: StoreWriters, error: BaseException) -> None:
    """Tell the hooks that the data reached none of its stores. An unexpected error is named, not quoted."""
    reason = str(error) if isinstance(error, GlanceError) else type(error).__name__
    for store_id in writers.store_ids:
        call.announce("image.upload", image, store=store_id, error=reason)


def declared_formats(image: Image) -> ports.Inspect:
    return ports.Inspect(disk_format=image.disk_format or "", container_format=image.container_format or "")


def checked_digests(digests: Mapping[str, str] | None) -> dict[str, str]:
    """Check the digests that a sender declared, and return them in lower case."""
    for name, value in (digests or {}).items():
        if not is_usable_hash(name):
            raise Invalid(f"{quoted(name)} is not a hash algorithm that can be checked.")
        if not isinstance(value, str) or not re.fullmatch(r"[0-9a-fA-F]{8,128}", value):
            raise Invalid(f"The {name} digest must be in hex, not {quoted(value)}.")
    return {name: value.lower() for name, value in (digests or {}).items()}


@dataclass(frozen=True, kw_only=True)
class StreamChecks:
    """The checks on one stream. `digests` maps hashlib names to the hex digests that the sender declared."""

    declared_size: int | None
    limit: Callable[[int], None]  # raises if so many bytes are too many
    digests: Mapping[str, str] = field(default_factory=dict)
    hash_algorithm: str = "sha512"
    inspection: ports.Inspection | None = None
    taps: Sequence[ports.StreamTap] = ()

    def run(self, source: Source, writers: Sequence[Consumer]) -> Content:
        """Feed the writers. If this returns, every check has passed, and the caller may commit them."""
        with failing_closed("a stream tap"):
            taps = [failing_closed("a stream tap")(tap.feed) for tap in self.taps]
        size, digests = self._read(source, [*writers, *taps], {"md5", self.hash_algorithm})
        findings = self.inspection.finish() if self.inspection else ports.Findings()
        with failing_closed("a stream tap"):
            for tap in self.taps:
                tap.finish()
        return Content(
            size=size,
            virtual_size=findings.virtual_size,
            checksum=digests["md5"],
            os_hash_algo=self.hash_algorithm,
            os_hash_value=digests[self.hash_algorithm],
            fast_digest=digests[_FAST],
        )

    def count(self, source: Source, writers: Sequence[Consumer]) -> tuple[int, str]:
        """Feed the writers, check the transfer alone, and return the size and the fast digest. It is for staging."""
        size, digests = self._read(source, writers, set())
        return size, digests[_FAST]

    def _read(self, source: Source, consumers: Sequence[Consumer], algorithms: set[str]) -> tuple[int, dict[str, str]]:
        hashes = {name: hashlib.new(name, usedforsecurity=False) for name in {*algorithms, *self.digests}}
        fast, size = xxhash.xxh3_128(), 0

        def admitted() -> Iterator[bytes]:
            nonlocal size
            for chunk in in_chunks(source):
                size += len(chunk)
                if self.declared_size is not None and size > self.declared_size:
                    raise Invalid(f"The data is longer than its declared size of {self.declared_size} bytes.")
                self.limit(size)
                fast.update(chunk)
                if self.inspection:
                    self.inspection.feed(chunk)
                yield chunk

        fan_out(admitted(), [*(each.update for each in hashes.values()), *consumers])

        if self.declared_size not in (None, size):
            raise Invalid(f"The data ended after {size} of its declared {self.declared_size} bytes.")
        for name, declared in self.digests.items():
            if (actual := hashes[name].hexdigest()) != declared:
                raise Invalid(f"The {name} digest of the data is {actual}, not the declared {declared}.")
        return size, {name: each.hexdigest() for name, each in hashes.items()} | {_FAST: fast.hexdigest()}
