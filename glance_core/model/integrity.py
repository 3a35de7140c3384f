"""What is known of an image's data beside its record: its fast digest, and which copies have failed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from glance_core.model.image import Content, Image, Location
from glance_core.model.store_reports import Kind


@dataclass(frozen=True)
class FastDigest:
    """The xxh3-128 of an image's data, in hex.

    It counts only while `source` describes the image, since Glance can reuse an id or stage again without a word.
    """

    source: str
    value: str


@dataclass(frozen=True, kw_only=True)
class Damage:
    """The mark on a copy that has failed. `tries` counts the attempts to heal it."""

    image_id: str
    copy_key: str
    store: str | None
    kind: Kind
    tries: int = 0


@dataclass(frozen=True)
class Integrity:
    digest: FastDigest | None
    damage: Mapping[str, Kind]  # by copy key

    def digest_of(self, source: str) -> str | None:
        return self.digest.value if self.digest and self.digest.source == source else None


def hash_source(algorithm: str, digest: str) -> str:
    return f"{algorithm}:{digest}"


def fast_digest_of(content: Content) -> FastDigest:
    return FastDigest(hash_source(content.os_hash_algo, content.os_hash_value), content.fast_digest)


def staged_source(size: int | None) -> str:
    return f"staged:{size}"


def copy_key(location: Location) -> str:
    """Return a name for a copy that holds none of its URL's credentials."""
    return hashlib.sha256(location.url.encode(errors="backslashreplace")).hexdigest()


def damage_of(image: Image, location: Location, store: str | None, kind: Kind) -> Damage:
    return Damage(image_id=image.id, copy_key=copy_key(location), store=store and store[:255], kind=kind)
