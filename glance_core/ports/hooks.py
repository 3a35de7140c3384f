"""The `glance_core.hooks` port: everyone who listens is called.

A plugin's factory returns an object with `@hookimpl` methods, or None if its config turns it off. A method
may leave out the arguments that it does not need, and later releases may add more.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pluggy

from glance_core.model.caller import Caller
from glance_core.model.edits import Edit
from glance_core.model.image import Image
from glance_core.model.usage import Quota, Usage, UsageLimit
from glance_core.ports.jobs import Periodic
from glance_core.ports.series import Labels, Series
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


@dataclass(frozen=True, kw_only=True)
class AnsweredRequest:
    """An HTTP request and its answer.

    `route` is the template that `path` matched, such as `/v2/images/{image_id}`, or None. `caller` is None unless
    one was identified, and `error` says why the request failed. `client` is an IP address, if there is one. `path` and
    `query` are %-encoded, and the query's values that may be secret are `***`. `user_agent` is as the client sent it.

    `seconds` and the bytes of the two bodies are counted up to the call of the hook: `on_request` comes before the
    answer's body is sent, and `on_request_end` after.
    """

    method: str
    path: str
    route: str | None
    status: int
    seconds: float
    caller: Caller | None = None
    error: str | None = None
    client: str | None = None
    query: str = ""
    user_agent: str | None = None
    bytes_received: int = 0
    bytes_sent: int = 0


class StreamTap(Protocol):
    """Sees the bytes of one incoming stream, on a thread of its own. To refuse them, raise a GlanceError."""

    def feed(self, chunk: bytes | memoryview, /) -> None:
        """Take the next bytes, which are valid only during the call."""

    def finish(self) -> None:
        """Judge the whole stream, which is not yet committed. Not called if it failed earlier."""


class HookSpecs(Protocol):
    """The hooks. `usage` measures a project.

    Vetoes (`check_`) and taps refuse by raising, and any error of theirs refuses. They are asked after policy, and
    outside any transaction. An error of a listener (`on_`) is logged and affects nobody.
    """

    @_hookspec
    def check_create(self, caller: Caller, image: Image, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is about to be added to the catalog."""

    @_hookspec
    def check_upload(self, caller: Caller, image: Image, size: int | None, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is about to get data, by an upload, an import or an added location.

        `size` is as the sender declared it, or as the location's store gives it.
        """

    @_hookspec
    def check_stage(self, caller: Caller, image: Image, size: int | None, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is `uploading`, and its data is about to be read into the staging area."""

    @_hookspec
    def check_import(self, caller: Caller, image: Image, usage: Callable[[str], Usage]) -> None:
        """Veto: an import is about to be accepted."""

    @_hookspec
    def check_update(self, caller: Caller, image: Image, edits: Sequence[Edit], usage: Callable[[str], Usage]) -> None:
        """Veto: a user's edits are about to be applied to the image.

        Adding or removing a tag comes as a `set` of `tags`, deactivating or reactivating as a `set` of `status`, and
        removing one copy as a `remove` of `locations`.
        """

    @_hookspec
    def check_delete(self, caller: Caller, image: Image, usage: Callable[[str], Usage]) -> None:
        """Veto: the image is about to be deleted. None of its data is gone yet."""

    @_hookspec
    def check_share(self, caller: Caller, image: Image, member_id: str, usage: Callable[[str], Usage]) -> None:
        """Veto: the project `member_id` is about to become a member of the image."""

    @_hookspec
    def write_image(self, transaction: Any, old: Image | None, new: Image) -> None:
        """Take part in the `glance_plugins.sql.Transaction` that is about to store `new`. Any error rolls it back.

        `old` is None for a new image. A delete has the status `deleted` or `pending_delete`. It may run more than once,
        so it has no effect outside the transaction. It holds up every write, so it returns at once where it can.
        """

    @_hookspec(firstresult=True)
    def open_download(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> Reader | None:
        """Serve a download that policy has allowed: from elsewhere, or around `from_stores()`. None passes."""

    @_hookspec
    def tap_stream(self, caller: Caller, image: Image) -> StreamTap | None:
        """Return a tap for the data that is about to arrive, or None."""

    @_hookspec
    def limit_usage(self, caller: Caller, image: Image) -> UsageLimit | None:
        """Return a limit on what the image's owner may use, or None. The image is about to be created, or to get data.

        The limit is a function of the owner's usage before and after, which raises to refuse. It is called as data
        arrives, and in the transaction that records it, one request of a project at a time. So it is quick and pure.
        """

    @_hookspec
    def report_quotas(self, project_id: str, usage: Callable[[str], Usage]) -> Mapping[str, Quota]:
        """Return the quotas that this plugin holds the project to, by name."""

    @_hookspec
    def on_event(self, event: Event) -> None:
        """Hear of a change after its commit, on the request's thread."""

    @_hookspec
    def on_request(self, request: AnsweredRequest) -> None:
        """Hear of an HTTP request once its answer is ready, on its thread."""

    @_hookspec
    def on_request_end(self, request: AnsweredRequest) -> None:
        """Hear of the same request once its answer has been sent, or has broken off."""

    @_hookspec
    def on_serving(self, route: str | None, change: int) -> None:
        """Hear that this process begins (1) or ceases (-1) to serve a request to the API, downloading included."""

    @_hookspec
    def on_store_call(self, store: str, operation: str, seconds: float, size: int, error: Exception | None) -> None:
        """Hear of a call to a store once it has ended, on its thread. Be quick: each chunk of data is a call.

        `operation` is the name of the method of the store, its reader or its writer. `size` is the number of bytes
        that it read or wrote.
        """

    @_hookspec
    def on_wait(self, work: str, change: int) -> None:
        """Hear that an `upload`, `download` or `import` begins (1) or ceases (-1) to wait its turn in this process."""

    @_hookspec
    def on_recovery(self, work: str, image_id: str | None, error: Exception | None) -> None:
        """Hear that this process took over a dead worker's upload, import or other work. With `error`, it failed."""

    @_hookspec
    def on_record(self, series: Series, labels: Labels, value: float) -> None:
        """Hear of a measurement that a plugin gave to `glance.monitor.record`, on its thread."""

    @_hookspec
    def metric_series(self) -> Iterable[Series]:
        """Return the series that this plugin records, or can read. It is asked once, by a server with metrics on."""

    @_hookspec
    def readiness_checks(self) -> Mapping[str, Callable[[], None]]:
        """Return more parts that must work for the service to be ready, by name. It is asked once, at start-up.

        A check raises if its part cannot be used. Anyone may read the message of its GlanceError.
        """

    @_hookspec
    def periodic_jobs(self) -> Iterable[Periodic]:
        """Return the jobs that this plugin wants repeated. It is asked once, at start-up."""
