"""Seeing that a method's `verify` runs before the commit, whatever the steps do with its stream."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from glance_core.ports import Import, ImportStep, Payload, Stream, Workspace
from glance_core.runtime.plugin_checks import returned


@dataclass(frozen=True)
class KeepingVerify:
    """A step that cannot drop the check by making a payload from scratch."""

    step: ImportStep

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        return replace(returned(self.step.apply(payload, request, workspace), Payload, "apply"), verify=payload.verify)


class Verification:
    """The last step. Its stream ends only once the source is verified."""

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        return replace(payload, stream=_VerifiedAtEnd(payload.stream, payload.verify)) if payload.verify else payload


class _VerifiedAtEnd:
    def __init__(self, stream: Stream, verify: Callable[[], None]) -> None:
        self._stream, self._verify = stream, verify

    def read(self, size: int, /) -> bytes:
        if not (piece := self._stream.read(size)):
            self._verify()
        return piece

    def close(self) -> None:
        self._stream.close()
