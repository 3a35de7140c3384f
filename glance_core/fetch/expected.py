"""The digests that a download must have, as it was published or once it is unpacked."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from glance_core.errors import Invalid
from glance_core.fetch.checksums import Digest, NotListed, find_digest

_PACKING = re.compile(r"(?:\.tar)?\.(?:gz|gzip|xz|lzma|zstd?|bz2|lz4|zip|tar|t[gx]z|tbz2?|tzst|ova|box)$", re.I)


class Expected:
    """Each of `digests` must be that of one of the forms of the file that were hashed."""

    def __init__(self, digests: Sequence[Digest]) -> None:
        self.digests = list(digests)
        self._forms: list[tuple[str | None, dict[str, Any]]] = []
        self._find_member: Callable[[str], Digest] | None = None

    def look_up(self, listing: bytes, list_path: str, paths: Sequence[str], *, may_unpack: bool) -> None:
        """Add the file's entry in a checksum list. An archive that is not listed waits for `look_up_member`."""
        unpacked = [_PACKING.sub("", path) for path in paths if may_unpack and _PACKING.search(path)]
        try:
            self.digests.append(find_digest(listing, list_path, [*paths, *unpacked]))
        except NotListed:
            has_no_suffix = not any("." in path.rpartition("/")[2] for path in paths)  # as in /download?id=7
            if not (unpacked or (may_unpack and has_no_suffix)):
                raise
            self._find_member = lambda name: find_digest(listing, list_path, [*paths, f"/{quote(name)}"])

    def look_up_member(self, name: str) -> None:
        if self._find_member:
            self.digests.append(self._find_member(name))
            self._find_member = None

    def hasher(self, owner: str | None) -> Callable[[bytes], None]:
        """Return the function that takes the bytes of one form. A mismatch quotes its digest as `owner`'s."""
        hashes = {each.algorithm: hashlib.new(each.algorithm, usedforsecurity=False) for each in self.digests}
        self._forms.append((owner, hashes))

        def update(piece: bytes) -> None:
            for each in hashes.values():
                each.update(piece)

        return update

    def compare(self) -> None:
        self.look_up_member("")  # no disk was unpacked, so this fails as the file's own name did
        for digest in self.digests:
            actual = [
                (owner, hashes[digest.algorithm].hexdigest())
                for owner, hashes in self._forms
                if digest.algorithm in hashes
            ]
            if all(value != digest.value for _, value in actual):
                found = " and ".join(
                    f"{owner} {digest.algorithm} digest is {value}" for owner, value in actual if owner
                )
                raise Invalid(f"The download does not match its checksum: {found}, but {digest.value} was expected.")
