"""Checking stored data while it is read, so that its last bytes can wait for the verdict."""

import hashlib
from collections.abc import Callable

import xxhash

from glance_core.errors import StoreUnavailable
from glance_core.model.image import Image
from glance_core.model.store_reports import Kind
from glance_core.ports import Inspection, Reader


class DamagedData(StoreUnavailable):
    """The bytes that were read are not the image's."""


class Verifier:
    """Hashes one pass over an image's data: with xxh3 if its fast digest is known, and else with its recorded hash too.

    `on_good` gets the fast digest, and `on_failure` the kind of fault.
    """

    def __init__(
        self,
        image: Image,
        fast_digest: str | None,
        inspection: Inspection | None,
        on_good: Callable[[str], None],
        on_failure: Callable[[Kind], None],
    ) -> None:
        self._image, self._inspection, self._on_good, self.on_failure = image, inspection, on_good, on_failure
        self._fast, self._expected, self._slow = xxhash.xxh3_128(), fast_digest, None
        if fast_digest is None and (recorded := image.recorded_hash):
            self._slow, self._expected = hashlib.new(recorded[0], usedforsecurity=False), recorded[1]

    def update(self, chunk: bytes | memoryview) -> None:
        self._fast.update(chunk)
        if self._slow:
            self._slow.update(chunk)
        if self._inspection:
            self._inspection.feed(chunk)

    def finish(self) -> None:
        """Raise unless the pass saw the image's data."""
        if self._expected not in (None, (self._slow or self._fast).hexdigest()):
            self.on_failure(Kind.WRONG_HASH)
            raise DamagedData(f"The data of image {self._image.id} is damaged: it does not have the recorded hash.")
        if self._inspection:
            self._inspection.finish()
        if self._expected:
            self._on_good(self._fast.hexdigest())


class VerifiedReader:
    """Reads all of an image's data, and raises in place of the last bytes unless it is right."""

    def __init__(self, source: Reader, image: Image, new_verifier: Callable[[], Verifier]) -> None:
        self.source, self.new_verifier, self.verifier = source, new_verifier, new_verifier()
        self.size, self.close = source.size, source.close
        self._left = image.size if source.size is None else source.size
        self._size, self._is_verified = self._left, False
        if self._left == 0:  # nobody will read
            self._finish()

    def read(self, size: int, /) -> bytes:
        if self._is_verified:
            return b""
        try:
            data = self.source.read(size if self._left is None else min(size, self._left)) if self._left != 0 else b""
            if not data and self._left:
                raise StoreUnavailable(
                    f"The store ended the data after {(self._size or 0) - self._left} of {self._size} bytes."
                )
        except StoreUnavailable:
            self.verifier.on_failure(Kind.UNREACHABLE)
            raise
        self.verifier.update(data)
        self._left = None if self._left is None else self._left - len(data)
        if not data or self._left == 0:
            self._finish()
        return data

    def _finish(self) -> None:
        self.verifier.finish()
        self._is_verified = True
