"""The `glance_core.inspectors` port: format, virtual size and safety of a stream of image data."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """What the image's record declares the data to be."""

    disk_format: str
    container_format: str


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an inspection learned about data that it accepts."""

    virtual_size: int | None = None


class Inspection(Protocol):
    """The inspection of one stream, in bounded memory. How the stream is cut into chunks never matters."""

    def feed(self, chunk: bytes | memoryview, /) -> None:
        """Take the next bytes, which are valid only during the call.

        May raise `InvalidImageData` as soon as the refusal is certain.
        """

    def finish(self) -> Findings:
        """Judge the whole stream: return the findings, or raise `InvalidImageData` with the reason."""


class Inspector(Protocol):
    """A judge of image data, shared by all threads."""

    def begin(self, request: Inspect, /) -> Inspection:
        """Start on a new stream. May raise `InvalidImageData` for what is declared."""
