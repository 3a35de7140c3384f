"""What this deployment's config changes about the shape of the API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from oslo_config import cfg, types

from glance_core import Glance
from glance_core.errors import NotFound
from glance_plugins.wsgi.image_schema import ImageSchema

OPTS = [
    cfg.StrOpt("public_endpoint", help="The service's URL in version documents, if not that of the request."),
    cfg.BoolOpt("show_image_direct_url", default=False, help="Show direct_url, which may hold credentials."),
    cfg.BoolOpt("show_multiple_locations", default=False, help="Show locations, which may hold credentials."),
    cfg.ListOpt(
        "enabled_import_methods",
        item_type=types.String(quotes=True),
        bounds=True,
        default=["glance-direct", "web-download", "copy-image"],
        help="The import methods that clients are told of.",
    ),
    cfg.StrOpt("image_cache_dir", help="The folder of the image cache."),
]


@dataclass(frozen=True, kw_only=True)
class Site:
    public_endpoint: str | None
    shows_direct_url: bool
    shows_locations: bool
    import_methods: Sequence[str]
    has_cache: bool
    store_ids: Sequence[str]  # none in the single-store config style
    image_schema: ImageSchema

    @classmethod
    def of(cls, glance: Glance) -> Self:
        options = glance.context.options(OPTS)
        try:
            store_ids = [store.id for store in glance.as_admin().info.stores()]
        except NotFound:
            store_ids = []
        return cls(
            public_endpoint=options.public_endpoint,
            shows_direct_url=options.show_image_direct_url,
            shows_locations=options.show_multiple_locations,
            import_methods=options.enabled_import_methods,
            has_cache=bool(options.image_cache_dir),
            store_ids=store_ids,
            image_schema=ImageSchema(glance.context),
        )
