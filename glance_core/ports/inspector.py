"""The `glance_core.inspectors` port: format, virtual size and safety of a stream of image data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """What the image's record declares the data to be.

    With `safety_only` the data is in a store already: refuse it only if it could make a host read other files.
    With `from_service` a service such as Nova or Cinder sends it, so a raw disk holds whatever its guest wrote.
    """

    disk_format: str
    container_format: str
    safety_only: bool = False
    from_service: bool = False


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


@runtime_checkable
class Sampling(Protocol):
    """Optional, on an inspector: judging stored data by a few ranges. Without it, all of a location is read first."""

    def check_safety(self, request: Inspect, size: int, read: Callable[[int, int], bytes], /) -> None:
        """Raise `InvalidImageData` if the data is unsafe. `read(offset, length)` returns that part of it."""
