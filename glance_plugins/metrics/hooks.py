"""The hooks that turn what happens into counts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from glance_core import Glance, PluginContext, Task
from glance_core.errors import GlanceError, StoreFull, Unavailable
from glance_core.ports import AnsweredRequest, Event, Periodic, Series, hookimpl
from glance_plugins.metrics import series

if TYPE_CHECKING:
    from glance_plugins.metrics.exporter import Exporter

_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
_UPLOADS = ("/v2/images/{image_id}/file", "/v2/images/{image_id}/stage")
_OTHER = "other"  # in place of whatever a client could make up


class MetricsHooks:
    """They count nothing until a server gives them its exporter, so a command with the same config takes no port."""

    def __init__(self, context: PluginContext) -> None:
        self._glance = context.shared(Glance)
        self.exporter: Exporter | None = None
        self.are_turned_on = False

    @hookimpl
    def metric_series(self) -> list[Series]:
        return series.built_in(self._glance)

    @hookimpl
    def periodic_jobs(self) -> list[Periodic]:
        # A job, because those start in each worker, once it is forked.
        return [Periodic("metrics", every=5, run=self._serve, scope="process")]

    @hookimpl
    def on_record(self, series: Series, labels: tuple[str, ...], value: float) -> None:
        if self.exporter:
            self.exporter.record(series.name, labels, value)

    @hookimpl
    def on_request(self, request: AnsweredRequest) -> None:
        method, route = request.method if request.method in _METHODS else _OTHER, request.route or _OTHER
        self.on_record(series.REQUESTS, (method, route, str(request.status)), 1)
        self.on_record(series.DURATION, (method, route), request.seconds)

    @hookimpl
    def on_request_end(self, request: AnsweredRequest) -> None:
        if request.method == "PUT" and request.route in _UPLOADS:
            self.on_record(series.TRANSFERRED, ("upload",), request.bytes_received)

    @hookimpl
    def on_serving(self, route: str | None, change: int) -> None:
        self.on_record(series.IN_FLIGHT, (route or _OTHER,), change)

    @hookimpl
    def on_wait(self, work: str, change: int) -> None:
        self.on_record(series.WAITING, (work,), change)

    @hookimpl
    def on_event(self, event: Event) -> None:
        if event.name == "image.send" and isinstance(sent := event.details.get("bytes_sent"), int):
            self.on_record(series.TRANSFERRED, ("download",), sent)
        elif event.name in ("task.success", "task.failure") and isinstance(task := event.subject, Task):
            self.on_record(series.IMPORTS, (self._method_of(task), str(task.status)), 1)
            self.on_record(series.TRANSFERRED, ("import",), task.bytes_done)

    @hookimpl
    def on_store_call(self, store: str, error: Exception | None) -> None:
        # Missing, duplicate and busy data are answers of a store that works.
        if error is not None and (isinstance(error, Unavailable | StoreFull) or not isinstance(error, GlanceError)):
            self.on_record(series.STORE_ERRORS, (store,), 1)

    @hookimpl
    def on_recovery(self, error: Exception | None) -> None:
        self.on_record(series.RECOVERIES, ("success" if error is None else "failure",), 1)

    def close(self) -> None:
        exporter, self.exporter = self.exporter, None
        if exporter:
            exporter.close()

    def _serve(self, glance: Glance, checkpoint: object) -> None:
        if self.exporter:
            self.exporter.serve()

    def _method_of(self, task: Task) -> str:
        node: object = task.input
        for key in ("import_req", "method", "name"):
            node = node.get(key) if isinstance(node, Mapping) else None
        if task.type in series.OTHER_TASKS:
            return series.OTHER_TASKS[task.type]
        return node if isinstance(node, str) and node in self._glance.as_admin().imports.methods else _OTHER
