"""The `glance_families.sources` port: what tells a family of its upstream's newest build."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

GROUP = "glance_families.sources"


@dataclass(frozen=True, kw_only=True)
class Published:
    """A build as its upstream offers it. It is known by its `digest`, in lower-case hex, of the file at `url`.

    Versions are compared naturally, so that 9 comes before 10, and a family never goes down to a lower one. With no
    `disk_format`, the file's name decides.
    """

    url: str = field(repr=False)
    algorithm: Literal["sha256", "sha512"]
    digest: str
    version: str | None = None
    disk_format: str | None = None


class Source(Protocol):
    """A kind of upstream, shared by all threads. It fetches through the `Downloader` or the `Fetcher` alone.

    `settings` is a family's `source`, less the keys that every source has, such as `type`. The message of a
    `GlanceError` is shown to the family's owner.
    """

    def check(self, settings: Mapping[str, object], /) -> None:
        """Raise `Invalid` for settings that cannot work, or that it does not know. Contact nobody."""

    def latest(self, settings: Mapping[str, object], checkpoint: Callable[[], None], /) -> Published:
        """Return the newest build. Call `checkpoint` every second or so, and let its error through."""
