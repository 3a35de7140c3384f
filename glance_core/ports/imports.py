"""The `glance_core.import_methods` and `glance_core.import_steps` ports.

A method says where an import's bytes come from. The steps then change them, in the configured order. The core
limits, hashes, inspects and stores whatever the last step returns. Both kinds are shared by all threads, and
the message of a GlanceError that they raise becomes the task's message.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from glance_core.model.caller import Caller
from glance_core.model.image import Image, Status
from glance_core.ports.inspector import Findings


class Stream(Protocol):
    def read(self, size: int, /) -> bytes:
        """Return from 1 to `size` bytes, or none at the true end. A stream that was cut short raises."""

    def close(self) -> None:
        """Let go of the source. Safe to repeat. The core closes every stream that a method or step has returned."""


@dataclass(frozen=True, kw_only=True)
class Payload:
    """The data on its way, and what the image's record will say if the import succeeds.

    `size` is verified if it is given. `path` names a local file with exactly the bytes of `stream`, if there
    is one; a step that replaces the stream sets both anew. A format of None keeps the image's own.

    A method sets `verify` if it can judge its data only at the end. It reads what the steps left unread and
    raises if the data is wrong. The core calls it before the commit, and a step may call it sooner.

    A method sets `watch_unpacked` if `verify` also accepts the digest of a disk inside its data. A step that unpacks
    one calls it with the disk's name in the archive, or "", and gives each byte of the disk to what it returns.

    The core sets `from_service` for data that a service staged, which may be whatever a guest wrote on its disk.
    """

    stream: Stream
    size: int | None = None
    path: Path | None = None
    disk_format: str | None = None
    container_format: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    verify: Callable[[], None] | None = None
    watch_unpacked: Callable[[str], Callable[[bytes], None]] | None = None
    from_service: bool = False


class Workspace(Protocol):
    """What the core offers to one import. Plugins call it and never implement it, so it may gain members."""

    def staged(self) -> Payload:
        """Open the data that was staged for the image."""

    def stored(self) -> Payload:
        """Open the data that an active image already has."""

    def scratch_path(self) -> Path:
        """Return an unused name in the staging area. The file is removed when the import ends."""

    def reserve(self, size: int, /) -> None:
        """Keep room in the staging area for so many more bytes of scratch files, or raise `StoreFull`.

        Call it before writing a file. What is written beyond that is counted, or refused, at the next `checkpoint`.
        """

    def spool(self, payload: Payload, /) -> Path:
        """Return a file with the payload's bytes, written under the size cap if need be. It uses up the stream."""

    def inspect(self, path: Path, disk_format: str, /) -> Findings:
        """Run the inspector on a file, as a bare disk of that format. Raise `InvalidImageData` as it does."""

    def checkpoint(self) -> None:
        """Raise if the import should stop. Call this every second or so during long work."""


@dataclass(frozen=True, kw_only=True)
class Import:
    """A request to import. `parameters` is its `method` object, as the user sent it.

    The task records them, less the credentials in URLs and values whose names end in password, secret or token.
    """

    caller: Caller
    image: Image
    parameters: Mapping[str, object]


class ImportMethod(Protocol):
    """A source of data for imports."""

    @property
    def starts_from(self) -> Status:
        """The status that the image must have: QUEUED, UPLOADING for staged data, or ACTIVE for a copy.

        A copy is governed by the rule `copy_image`, skips the steps, and must match the recorded hashes.
        """

    def check(self, request: Import, /) -> None:
        """Raise `Invalid` for parameters that cannot work. It is called before the import is accepted."""

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        """Begin to read the data. It is called in the background."""


class ImportStep(Protocol):
    """A change to imported data. A step with `runs_first = True` runs before the others, wherever it is listed."""

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        """Return the payload, changed with `dataclasses.replace` or not. Its formats are filled in.

        Leave the file at `path` as it is. Let the errors of the stream and of `checkpoint` pass.
        """
