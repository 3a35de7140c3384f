"""Location URLs, in the forms that Glance writes and once wrote."""

from dataclasses import dataclass
from typing import NamedTuple

from glance_plugins.stores.names import is_image_id

_SCHEMES = ("s3", "s3+http", "s3+https")


class Place(NamedTuple):
    host: str
    bucket: str
    key: str


def parse(url: str) -> Place | None:
    """Split a location URL into host, bucket and key. Return None if it is not S3's."""
    # Credentials are dropped. They were written unescaped, so a URL parser would cut them at a slash.
    scheme, _, rest = url.partition("://")
    rest = rest.rpartition("@")[2].strip("/")
    if scheme not in _SCHEMES or rest.count("/") < 2 or not rest.isprintable() or "?" in rest or "#" in rest:
        return None
    place = Place(*rest.rsplit("/", 2))
    return None if place.key in (".", "..") else place


@dataclass(frozen=True, kw_only=True)
class Address:
    """The configured bucket. `host` includes any port and path."""

    tls: bool
    host: str
    bucket: str

    def url(self, key: str) -> str:
        return f"{'s3+https' if self.tls else 's3'}://{self.host}/{self.bucket}/{key}"

    def holds(self, place: Place) -> bool:
        return (place.host.lower(), place.bucket) == (self.host.lower(), self.bucket)

    def may_delete(self, place: Place) -> bool:
        """Return whether the place means an object in this bucket.

        Another host may be an earlier name of this one. Only an image's id is rare enough as a key to rely on that.
        """
        return self.holds(place) or (place.bucket == self.bucket and is_image_id(place.key))
