"""What a caller may ask of the cache, each request under its policy rule."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from glance_core import Image, Session, Status
from glance_core.errors import Conflict, Forbidden, Invalid, NotFound
from glance_plugins.cache.cache import Cache
from glance_plugins.cache.folder import unusable
from glance_plugins.cache.hooks import ActiveCache
from glance_plugins.cache.indexes import CentralIndex, IndexEntry
from glance_plugins.cache.keeper import check_fetchable

LEGACY_RULE = "manage_image_cache"


class CacheManagement:
    """One caller's operations on the cache. `active` is None where no cache is configured."""

    def __init__(self, active: ActiveCache | None, session: Session) -> None:
        self._active, self._session = active, session

    def cached(self, rule: str = "cache_list") -> list[IndexEntry]:
        with self._reading(rule) as cache:
            return cache.entries()

    def queued(self, rule: str = "cache_list") -> list[str]:
        with self._reading(rule) as cache:
            return list(cache.folder.queue.contents())

    def nodes_with(self, image_id: str) -> list[str]:
        with self._reading("list_cached_nodes") as cache:
            if not isinstance(cache.index, CentralIndex):
                raise Conflict("Only the cache driver centralized_db knows of other nodes.")
            return cache.index.nodes_with(self._image(image_id).id)

    def fetch(self, image_id: str) -> None:
        active = self._require_cache("cache_image")
        image = self._image(image_id)
        with self._changing("cache_image", image) as cache:
            if not cache.folder.cached.holds(image.id) or image.status is not Status.ACTIVE:
                check_fetchable(cache, image)
                cache.enqueue(image.id)
                active.keeper.fetch_soon(image.id)

    def evict(self, image_id: str) -> None:
        """Remove an image from the cache and its queue, even if another node has deleted the image."""
        folder = self._require_cache("cache_delete").cache.folder
        try:
            image = self._image(image_id)
        except NotFound:
            is_here = folder.cached.holds(image_id) or folder.queue.holds(image_id)
            if not (is_here and self._allows("cache_delete")):
                raise
            image = None
        with self._changing("cache_delete", image) as cache:
            cache.evict(image.id if image else image_id)

    def clear(self, part: str) -> None:
        with self._changing("cache_delete") as cache:
            if part not in ("", "cache", "queue"):
                raise Invalid("The part to clear is cache or queue; leave it out to clear both.")
            if part != "cache":
                cache.clear_queue()
            if part != "queue":
                cache.clear()

    def clean(self) -> None:
        with self._changing("cache_clean") as cache:
            cache.clean()

    def prune(self) -> list[int]:
        with self._changing("cache_prune") as cache:
            return cache.prune()

    def enqueue(self, image_id: str) -> None:
        with self._changing(LEGACY_RULE) as cache:
            cache.enqueue(image_id)

    def remove_queued(self, image_id: str) -> None:
        with self._changing(LEGACY_RULE) as cache:
            cache.folder.queue.remove(image_id)

    def remove_cached(self, image_id: str) -> None:
        with self._changing(LEGACY_RULE) as cache:
            cache.remove(image_id)

    def remove_all_queued(self) -> int:
        with self._changing(LEGACY_RULE) as cache:
            return cache.clear_queue()

    def remove_all_cached(self) -> int:
        with self._changing(LEGACY_RULE) as cache:
            return cache.clear()

    def _image(self, image_id: str) -> Image:
        """Return the image. An admin or the owner need not pass `get_image`, since the cache's rules stand alone."""
        if self._active is not None:
            with suppress(NotFound):
                image = self._active.glance.as_admin().images.get(image_id)
                if self._session.is_admin or (image.owner and image.owner == self._session.caller.project_id):
                    return image
        return self._session.images.get(image_id)

    @contextmanager
    def _reading(self, rule: str, image: Image | None = None) -> Iterator[Cache]:
        self._require(rule, image)
        active = self._require_cache(rule)
        try:
            yield active.cache
        except OSError as error:
            failure = unusable(error)
            failure.add_note(f"Path: {error.filename}")
            raise failure from error

    @contextmanager
    def _changing(self, rule: str, image: Image | None = None) -> Iterator[Cache]:
        if self._session.caller.read_only:
            raise Forbidden("This caller has read-only access.")
        with self._reading(rule, image) as cache:
            yield cache

    def _require_cache(self, rule: str) -> ActiveCache:
        """Return the cache, or raise `NotFound`. Only a caller whom the rule allows learns that there is none."""
        if self._active is None:
            self._require(rule)
            raise NotFound("This service has no image cache.")
        return self._active

    def _require(self, rule: str, image: Image | None = None) -> None:
        if not self._allows(rule, image):
            raise Forbidden(f"Policy rule {rule} does not allow this.")

    def _allows(self, rule: str, image: Image | None = None) -> bool:
        return self._session.decide(rule, [{} if image is None else self._session.policy_target(image)])[0]
