"""The `glance_core.hooks` port: everyone who listens is called.

A plugin's factory returns an object with `@hookimpl` methods, or None if its config turns it off. A method
may leave out the arguments that it does not need, and later releases may add more.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import pluggy

from glance_core.model.caller import Caller
from glance_core.model.image import Image
from glance_core.model.usage import Quota, Usage
from glance_core.ports.store import Read, Reader

PROJECT = "glance_core"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that has happened, under its notification name, such as `image.create`.

    `subject` is the Image, Member or Task concerned, or a plugin's mapping. `error` says why it failed.
    """

    name: str
    caller: Caller
    subject: object
    details: Mapping[str, object] = field(default_factory=dict)
    error: str | None = None


class StreamTap(Protocol):
    """Sees the bytes of one incoming stream, on a thread of its own. To refuse them, raise a GlanceError."""

    def feed(self, chunk: bytes | memoryview, /) -> None:
        """Take the next bytes, which are valid only during the call."""

    def finish(self) -> None:
        """Judge the whole stream, which is not yet committed. Not called if it failed earlier."""


class HookSpecs(Protocol):
    """The hooks. Vetoes and taps refuse by raising, and any error of theirs refuses. `usage` measures a project."""

    @_hookspec
    def check_create(self, caller: Caller, image: Image, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is about to be added to the catalog."""

    @_hookspec
    def check_upload(self, caller: Caller, image: Image, size: int | None, usage: Callable[[str], Usage]) -> None:
        """Veto: the image's data is about to be read into the stores, by an upload or import. `size` is as declared."""

    @_hookspec
    def check_stage(self, caller: Caller, image: Image, size: int | None, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is `uploading`, and its data is about to be read into the staging area."""

    @_hookspec
    def check_import(self, caller: Caller, image: Image, usage: Callable[[str], Usage]) -> None:
        """Veto: an import is about to be accepted."""

    @_hookspec(firstresult=True)
    def open_download(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> Reader | None:
        """Serve a download that policy has allowed: from elsewhere, or around `from_stores()`. None passes."""

    @_hookspec
    def tap_stream(self, caller: Caller, image: Image) -> StreamTap | None:
        """Return a tap for the data that is about to arrive, or None."""

    @_hookspec
    def report_quotas(self, project_id: str, usage: Callable[[str], Usage]) -> Mapping[str, Quota]:
        """Return the quotas that this plugin holds the project to, by name."""

    @_hookspec
    def on_event(self, event: Event) -> None:
        """Hear of a change after its commit, on the request's thread. An error is logged and affects nobody."""
