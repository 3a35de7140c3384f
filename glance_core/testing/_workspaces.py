"""What the two import suites share: the core's own workspace, with no task around it."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from io import BytesIO
from typing import Any, cast

import pytest

from glance_core.errors import Conflict
from glance_core.imports.workspace import ImportWorkspace
from glance_core.model.image import Image, Status
from glance_core.ports import Payload
from glance_core.service import Glance
from glance_core.testing._shared import MIB, Contract, drain
from glance_core.work.quota import SizeLimit


class Stopped(Conflict):
    """What `checkpoint` raises once an import is cancelled."""


class Trial(ImportWorkspace):
    """The workspace of an image that has `data`, staged or stored as its status says."""

    def __init__(self, glance: Glance, cleanup: ExitStack, status: Status, data: bytes, disk_format: str) -> None:
        now, staging = datetime.now(UTC), glance._assembly.staging
        self.image = Image(
            id=str(uuid.uuid4()),
            created_at=now,
            updated_at=now,
            status=Status.ACTIVE if status is Status.ACTIVE else Status.IMPORTING,
            disk_format=disk_format,
            container_format="bare",
            size=None if status is Status.QUEUED else len(data),
        )
        self.is_cancelled = self.has_said_stop = False
        if status is Status.UPLOADING:
            staging.make_folder()
            staging.path(self.image.id).write_bytes(data)
            cleanup.callback(staging.discard, staging.path(self.image.id))
        super().__init__(
            glance._assembly,
            self.image,
            attempt_id=uuid.uuid4().hex,
            open_stored=lambda: cast(Any, BytesIO(data)),
            size_cap=SizeLimit(1 << 40, "The data is larger than the size cap."),
            progress=cast(Any, None),
            cleanup=cleanup,
        )

    def checkpoint(self) -> None:
        if self.is_cancelled:
            self.has_said_stop = True
            raise Stopped("The import was cancelled.")

    def chunks(self, payload: Payload) -> Iterator[bytes]:
        while piece := payload.stream.read(MIB):
            self.checkpoint()
            yield piece


NewTrial = Callable[..., Trial]


class ImportContract(Contract):
    @pytest.fixture
    def _new_trial(self, _glance_for_workspaces: Glance) -> Iterator[NewTrial]:
        with ExitStack() as cleanup:

            def new(status: Status = Status.QUEUED, data: bytes = b"", disk_format: str = "raw") -> Trial:
                return Trial(_glance_for_workspaces, cleanup, status, data, disk_format)

            yield new


def delivered(payload: Payload, step: int = MIB) -> bytes:
    """Read the payload as the core does, assert that its size, path and properties are right, and return the data."""
    pieces = []
    try:
        while piece := payload.stream.read(step):
            assert len(piece) <= step, "read returned more than was asked for"
            pieces.append(piece)
        if payload.verify:
            payload.verify()
    except BaseException:
        payload.stream.close()
        raise
    assert not drain(payload.stream), "the stream went on after its end"
    data = b"".join(pieces)
    assert payload.size in (None, len(data)), "`size` is not that of the stream"
    assert payload.path is None or payload.path.read_bytes() == data, "`path` holds other bytes than the stream"
    assert all(isinstance(each, str) for pair in payload.properties.items() for each in pair), "properties are text"
    return data


def assert_obeys_a_stop(trial: Trial, work: Callable[[], object]) -> None:
    """Assert that the error of `checkpoint` ends the work unchanged. Short work need not call `checkpoint`."""
    trial.is_cancelled = True
    try:
        work()
    except Stopped:
        return
    assert not trial.has_said_stop, "the error of `checkpoint` was swallowed"
