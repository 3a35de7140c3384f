"""The hooks that serve downloads from the cache, evict deleted images, and bring the cache's job."""

import time
from collections.abc import Callable

from glance_core import Glance, Image, PluginContext
from glance_core.ports import Event, Periodic, Read, Reader, Series, hookimpl
from glance_plugins.cache import keeper
from glance_plugins.cache.cache import Cache, logging_failure
from glance_plugins.cache.options import OPTS
from glance_plugins.cache.readers import CachedReader

REQUESTS = Series(
    "glance_cache_requests_total",
    "Downloads of whole images, by whether this node's cache had them.",
    kind="counter",
    labels=["result"],
    from_zero=[("hit",), ("miss",)],
)


class ActiveCache:
    """A cache with its background work. Only a server makes one, or a run of the job by name."""

    def __init__(self, context: PluginContext) -> None:
        self.glance = context.shared(Glance)
        self.cache = Cache(context, context.options(OPTS))
        self.keeper = keeper.Keeper(self.cache, self.glance)

    def close(self) -> None:
        self.keeper.close()


class CacheHooks:
    """The cache's hooks. They do nothing unasked until a server attaches its cache."""

    def __init__(self, context: PluginContext) -> None:
        self._active: ActiveCache | None = None
        self._serves_downloads = self.are_turned_on = False
        self._context, self._made_at = context, time.monotonic()

    def attach(self, active: ActiveCache, *, serves_downloads: bool) -> None:
        self._active, self._serves_downloads = active, serves_downloads

    @hookimpl
    def open_download(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> Reader | None:
        if self._active is None or not self._serves_downloads:
            return None
        reader = self._active.cache.open(image, request, from_stores)
        if request.offset == 0 and request.length is None:
            self._active.glance.monitor.record(REQUESTS, "hit" if isinstance(reader, CachedReader) else "miss")
        return reader

    @hookimpl
    def metric_series(self) -> list[Series]:
        return [REQUESTS]

    @hookimpl
    def on_event(self, event: Event) -> None:
        if self._active is not None and event.name == "image.delete" and isinstance(event.subject, Image):
            with logging_failure(f"remove image {event.subject.id}"):
                self._active.cache.evict(event.subject.id)

    @hookimpl
    def periodic_jobs(self) -> list[Periodic]:
        every = keeper.ROUND_SECONDS
        return [Periodic("cache", every=every, run=self._make_round, scope="process", only_if=self._is_serving)]

    def _is_serving(self) -> bool:
        """Return whether this is a server that is past its start."""
        # A program that embeds the library runs the schedule too, perhaps with a server's config but not its folder.
        return self._active is not None and time.monotonic() - self._made_at >= keeper.ROUND_SECONDS / 2

    def _make_round(self, glance: Glance, checkpoint: Callable[[], None]) -> None:
        self._context.shared(ActiveCache).keeper.make_round(checkpoint)


def factory(context: PluginContext) -> CacheHooks | None:
    if not context.options(OPTS).image_cache_dir:
        return None
    hooks = context.shared(CacheHooks)
    hooks.are_turned_on = True
    return hooks
