"""The one way in for image data: veto, limit, hash, inspect, write and commit. Upload and import both use it."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from glance_core import ports
from glance_core.errors import GlanceError, Invalid, LimitExceeded, quoted
from glance_core.model import state_machine
from glance_core.model.image import Content, Image, Status
from glance_core.model.values import is_usable_hash
from glance_core.runtime.hooks import failing_closed
from glance_core.runtime.stream import Consumer, Source, fan_out, in_chunks
from glance_core.work.call import Call
from glance_core.work.store_writers import StoreWriters


def ingest(
    call: Call,
    image: Image,
    source: Source,
    writers: StoreWriters,
    *,
    size: int | None,
    digests: Mapping[str, str] | None = None,
    from_service: bool = False,
) -> Content:
    """Check, hash and write the data in one pass, and commit it only if every check has passed.

    `size` and `digests` are what the sender declared. The caller records `writers.committed`, or undoes it.
    """
    copies = len(writers.store_ids)
    call.ask_vetoes("check_upload", image=image, size=size)
    checks = StreamChecks(
        declared_size=size,
        digests=digests or {},
        limit=size_limit(call, image, copies),
        hash_algorithm=image.os_hash_algo or call.settings.hashing_algorithm,
    )
    is_copy = image.status in state_machine.WITH_DATA
    if not (is_copy and image.checksum):  # a copy's hashes show it to be the data that was inspected before
        declared = ports.Inspect(disk_format=image.disk_format or "", container_format=image.container_format or "")
        declared = replace(declared, from_service=from_service)
        taps = call.hooks.ask("tap_stream", caller=call.caller, image=image)
        checks = replace(checks, taps=taps, inspection=call.assembly.inspector.begin(declared))
    for store_id in writers.store_ids:
        call.announce("image.prepare", image, store=store_id)
    checks.limit.check(size or 0)

    with writers:
        content = checks.run(source, writers.begin(image, size))
        # While an image is importing, its size is that of the staged data, which the steps may have changed.
        recorded = replace(image, size=None) if image.status is Status.IMPORTING else image
        state_machine.check_same_content(recorded, content)
        size_limit(call, image, copies).check(content.size)  # other uploads may have used up the quota meanwhile
        writers.commit()  # last: a crash must not leave rejected bytes under the image's name
    return content


def announce_failure(call: Call, image: Image, writers: StoreWriters, error: BaseException) -> None:
    """Tell the hooks that the data reached none of its stores. An unexpected error is named, not quoted."""
    reason = str(error) if isinstance(error, GlanceError) else type(error).__name__
    for store_id in writers.store_ids:
        call.announce("image.upload", image, store=store_id, error=reason)


@dataclass(frozen=True)
class SizeLimit:
    """The most bytes that may arrive, and what to say when more do."""

    size: int
    refusal: str

    def check(self, size: int) -> None:
        if size > self.size:
            raise LimitExceeded(self.refusal)


def size_cap(call: Call) -> SizeLimit:
    cap = call.settings.image_size_cap
    return SizeLimit(cap, f"The data is larger than the image size cap of {cap} bytes.")


def size_limit(call: Call, image: Image, copies: int = 1) -> SizeLimit:
    """Return the size cap, or what is left of the owner's `user_storage_quota` if that is less."""
    cap, quota = size_cap(call), call.settings.user_storage_quota
    if quota is None or image.owner is None:
        return cap
    left = max(quota - call.repository.images.usage(image.owner).stored_bytes, 0)
    refusal = f"The data exceeds the project's storage quota: {left} bytes are left."
    return cap if cap.size <= left // copies else SizeLimit(left // copies, refusal)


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
    limit: SizeLimit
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
        )

    def count(self, source: Source, writers: Sequence[Consumer]) -> int:
        """Feed the writers, check the transfer alone, and return the size. It is for data that is hashed later."""
        return self._read(source, writers, set())[0]

    def _read(self, source: Source, consumers: Sequence[Consumer], algorithms: set[str]) -> tuple[int, dict[str, str]]:
        hashes = {name: hashlib.new(name, usedforsecurity=False) for name in {*algorithms, *self.digests}}
        size = 0

        def admitted() -> Iterator[bytes]:
            nonlocal size
            for chunk in in_chunks(source):
                size += len(chunk)
                if self.declared_size is not None and size > self.declared_size:
                    raise Invalid(f"The data is longer than its declared size of {self.declared_size} bytes.")
                self.limit.check(size)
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
