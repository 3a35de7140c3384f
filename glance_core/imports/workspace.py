"""What the core offers to the method and steps of one import."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import xxhash

from glance_core import ports
from glance_core.errors import DataNotFound, Invalid, StoreFull, StoreUnavailable, is_disk_full
from glance_core.model.image import Image
from glance_core.model.integrity import staged_source
from glance_core.runtime.assembly import Assembly
from glance_core.runtime.staging_budget import Claim, allocated
from glance_core.runtime.stream import in_chunks
from glance_core.work.quota import SizeLimit
from glance_core.work.task_runner import Progress

_ZEROS = bytes(64 << 10)


class ImportWorkspace:
    """The `Workspace` of one import. Whatever it opens or names is closed or removed by `cleanup`."""

    def __init__(
        self,
        assembly: Assembly,
        image: Image,
        *,
        attempt_id: str,
        open_stored: Callable[[], ports.Reader],
        size_cap: SizeLimit,
        progress: Progress,
        cleanup: ExitStack,
    ) -> None:
        self._assembly, self._image, self._attempt_id, self._open_stored = assembly, image, attempt_id, open_stored
        self._size_cap, self._progress, self._cleanup = size_cap, progress, cleanup
        self._scratch: list[Path] = []

    def staged(self) -> ports.Payload:
        path = self._assembly.staging.path(self._image.id)
        try:
            stream = self._cleanup.enter_context(path.open("rb", buffering=0))
        except OSError as error:
            raise DataNotFound(f"The staged data cannot be read on this node: {error.strerror}.") from None
        if (size := os.fstat(stream.fileno()).st_size) != self._image.size:
            raise Invalid(f"The staged data has {size} bytes, where {self._image.size} were staged.")
        # Now, since a step may read the file by its path. It may have rotted, or be left from an earlier stage.
        if expected := self._assembly.repository.integrity.of_image(self._image.id).digest_of(staged_source(size)):
            digest = xxhash.xxh3_128()
            for chunk in in_chunks(stream):
                digest.update(chunk)
                self.checkpoint()
            if digest.hexdigest() != expected:
                raise Invalid("The staged file on this node is not the data that was staged; stage it again.")
            stream.seek(0)
        return ports.Payload(stream=stream, size=size, path=path)

    def stored(self) -> ports.Payload:
        reader = self._open_stored()
        self._cleanup.callback(reader.close)
        return ports.Payload(stream=reader, size=self._image.size)

    def scratch_path(self) -> Path:
        staging = self._assembly.staging
        staging.make_folder()
        self.reserve(0)
        path = staging.scratch_path(self._image.id, self._attempt_id)
        self._cleanup.callback(staging.discard, path)
        self._scratch.append(path)
        return path

    def reserve(self, size: int, /) -> None:
        self._room.cover(self._scratch_size() + size)

    def spool(self, payload: ports.Payload, /) -> Path:
        if payload.path is not None:
            return payload.path
        self._size_cap.check(payload.size or 0)
        path, size = self.scratch_path(), 0
        try:
            with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
                for chunk in self.chunks(payload):
                    size += len(chunk)
                    self._size_cap.check(size)
                    self._room.cover(self._scratch_size() + len(chunk), may_grow=True)
                    _write_around_zeros(file, chunk)
                file.truncate(size)
        except OSError as error:
            kind = StoreFull if is_disk_full(error) else StoreUnavailable
            raise kind(f"The staging area cannot take the data: {error.strerror}.") from None
        if payload.size not in (None, size):
            raise Invalid(f"The data has {size} bytes, not the declared {payload.size}.")
        return path

    def inspect(self, path: Path, disk_format: str, /) -> ports.Findings:
        inspection = self._assembly.inspector.begin(ports.Inspect(disk_format=disk_format, container_format="bare"))
        with path.open("rb", buffering=0) as file:
            for chunk in in_chunks(file):
                inspection.feed(chunk)
                self.checkpoint()
        return inspection.finish()

    def checkpoint(self) -> None:
        self._progress.advance()
        if self._scratch:
            self._room.cover(self._scratch_size(), may_grow=True)

    def chunks(self, payload: ports.Payload) -> Iterator[bytes]:
        return in_chunks(self._progress.watching(payload.stream, payload.size))

    @cached_property
    def _room(self) -> Claim:
        return self._cleanup.enter_context(closing(self._assembly.staging.claim(self._image.id, self._attempt_id)))

    def _scratch_size(self) -> int:
        size = 0
        for path in self._scratch:
            with suppress(OSError):
                size += allocated(path.stat())
        return size


def _write_around_zeros(file: BinaryIO, chunk: bytes) -> None:
    view = memoryview(chunk)
    for start in range(0, len(view), len(_ZEROS)):
        piece = view[start : start + len(_ZEROS)]
        if _ZEROS.startswith(piece):
            file.seek(len(piece), os.SEEK_CUR)
        else:
            file.write(piece)
