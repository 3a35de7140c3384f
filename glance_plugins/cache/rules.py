"""The cache's default policy rules, which are Glance's."""

from glance_core import PluginContext
from glance_core.ports import Rule

_ADMIN = "rule:context_is_admin"
_MANAGER = "rule:manage_image_cache"


def rules(context: PluginContext) -> list[Rule]:
    """Return the rules, also where there is no cache: they decide who may learn that."""
    return [
        Rule("manage_image_cache", _ADMIN, "Manage the image cache through its older routes."),
        Rule("list_cached_nodes", _ADMIN, "List the nodes that have an image in their cache."),
        Rule("cache_image", _ADMIN, "Queue an image for caching.", former_check=_MANAGER),
        Rule("cache_list", _ADMIN, "List cached and queued images.", former_check=_MANAGER),
        Rule("cache_delete", _ADMIN, "Take images out of the cache or its queue.", former_check=_MANAGER),
        Rule("cache_clean", _ADMIN, "Remove stalled and invalid cache files."),
        Rule("cache_prune", _ADMIN, "Shrink the cache to its maximum size."),
    ]
