"""/v2/cache, and the older routes of the flavor +cachemanagement."""

from collections.abc import Callable

from oslo_config import cfg
from webob import Request, Response

from glance_core import PluginContext, Session
from glance_plugins.cache.hooks import ActiveCache, CacheHooks
from glance_plugins.cache.management import LEGACY_RULE, CacheManagement
from glance_plugins.cache.options import OPTS
from glance_plugins.wsgi import Route, json_response


def routes(context: PluginContext) -> list[Route]:
    """Return the cache's routes, and turn the cache on. That is done here because only a server asks for routes."""
    flavor = (context.peek([cfg.StrOpt("flavor")], "paste_deploy").flavor or "").rpartition("+")[2]
    serves_downloads = flavor in ("caching", "cachemanagement")
    active = None
    if context.options(OPTS).image_cache_dir:
        if not context.shared(CacheHooks).are_turned_on:  # nothing would prune the folder, or evict a deleted image
            raise context.bad_option("disabled_hooks", "the cache's routes need its hook; turn off both", "plugins")
        active = context.shared(ActiveCache)
        context.shared(CacheHooks).attach(active, serves_downloads=serves_downloads)
    elif serves_downloads:
        raise context.bad_option("image_cache_dir", f"must be set, because the flavor has {flavor}")

    def route(method: str, path: str, handler: Callable[..., Response], *, rejects_body: bool = False) -> Route:
        def handle(request: Request, session: Session, **parameters: str) -> Response:
            return handler(request, CacheManagement(active, session), **parameters)

        return Route(method, path, handle, rejects_body)

    current = [
        route("GET", "/v2/cache", show, rejects_body=True),
        route("DELETE", "/v2/cache", clear),
        route("DELETE", "/v2/cache/{image_id}", evict),
        route("PUT", "/v2/cache/{image_id}", fetch),
        route("GET", "/v2/cache/nodes/{image_id}", list_nodes, rejects_body=True),
        route("POST", "/v2/cache/clean", clean),
        route("POST", "/v2/cache/prune", prune),
    ]
    legacy = [
        route("GET", "/v2/cached_images", list_cached),
        route("DELETE", "/v2/cached_images", remove_all_cached),
        route("DELETE", "/v2/cached_images/{image_id}", remove_cached),
        route("GET", "/v2/queued_images", list_queued),
        route("DELETE", "/v2/queued_images", remove_all_queued),
        route("PUT", "/v2/queued_images/{image_id}", enqueue),
        route("DELETE", "/v2/queued_images/{image_id}", remove_queued),
    ]
    return current + legacy if flavor == "cachemanagement" else current


def show(request: Request, cache: CacheManagement) -> Response:
    return json_response({"cached_images": cache.cached(), "queued_images": cache.queued()})


def clear(request: Request, cache: CacheManagement) -> Response:
    cache.clear(request.headers.get("X-Image-Cache-Clear-Target", "").lower())
    return Response(status=204)


def evict(request: Request, cache: CacheManagement, image_id: str) -> Response:
    cache.evict(image_id)
    return Response(status=204)


def fetch(request: Request, cache: CacheManagement, image_id: str) -> Response:
    cache.fetch(image_id)
    return _empty(202)


def list_nodes(request: Request, cache: CacheManagement, image_id: str) -> Response:
    return json_response(cache.nodes_with(image_id))


def clean(request: Request, cache: CacheManagement) -> Response:
    cache.clean()
    return _empty(200)


def prune(request: Request, cache: CacheManagement) -> Response:
    sizes = cache.prune()
    return json_response({"total_files_pruned": len(sizes), "total_bytes_pruned": sum(sizes)})


def list_cached(request: Request, cache: CacheManagement) -> Response:
    return json_response({"cached_images": cache.cached(LEGACY_RULE)})


def remove_all_cached(request: Request, cache: CacheManagement) -> Response:
    return json_response({"num_deleted": cache.remove_all_cached()})


def remove_cached(request: Request, cache: CacheManagement, image_id: str) -> Response:
    cache.remove_cached(image_id)
    return json_response(None)


def list_queued(request: Request, cache: CacheManagement) -> Response:
    return json_response({"queued_images": cache.queued(LEGACY_RULE)})


def remove_all_queued(request: Request, cache: CacheManagement) -> Response:
    return json_response({"num_deleted": cache.remove_all_queued()})


def enqueue(request: Request, cache: CacheManagement, image_id: str) -> Response:
    cache.enqueue(image_id)
    return json_response(None)


def remove_queued(request: Request, cache: CacheManagement, image_id: str) -> Response:
    cache.remove_queued(image_id)
    return json_response(None)


def _empty(status: int) -> Response:
    return Response(status=status, headerlist=[("Content-Length", "0")])
