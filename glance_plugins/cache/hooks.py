"""The hooks that serve downloads from the cache and evict deleted images."""

from collections.abc import Callable

from glance_core import Glance, Image, PluginContext
from glance_core.ports import Event, Read, Reader, hookimpl
from glance_plugins.cache.cache import Cache, logging_failure
from glance_plugins.cache.keeper import Keeper
from glance_plugins.cache.options import OPTS


class ActiveCache:
    """A cache with its background thread. Only a server makes one."""

    def __init__(self, context: PluginContext) -> None:
        self.glance = context.shared(Glance)
        self.cache = Cache(context, context.options(OPTS))
        self.keeper = Keeper(self.cache, self.glance)

    def close(self) -> None:
        self.keeper.close()


class CacheHooks:
    """The cache's hooks. They do nothing until a server attaches its cache."""

    def __init__(self, context: PluginContext) -> None:
        self._active: ActiveCache | None = None
        self._serves_downloads = False

    def attach(self, active: ActiveCache, *, serves_downloads: bool) -> None:
        self._active, self._serves_downloads = active, serves_downloads

    @hookimpl
    def open_download(self, image: Image, request: Read, from_stores: Callable[[], Reader]) -> Reader | None:
        if self._active is None or not self._serves_downloads:
            return None
        self._active.keeper.start()
        return self._active.cache.open(image, request, from_stores)

    @hookimpl
    def on_event(self, event: Event) -> None:
        if self._active is not None and event.name == "image.delete" and isinstance(event.subject, Image):
            with logging_failure(f"remove image {event.subject.id}"):
                self._active.cache.evict(event.subject.id)


def factory(context: PluginContext) -> CacheHooks | None:
    return context.shared(CacheHooks) if context.options(OPTS).image_cache_dir else None
