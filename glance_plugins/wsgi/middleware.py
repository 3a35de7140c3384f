"""OpenStack's own middleware, each set up from this service's config, and left out where that turns it off."""

import copy
from collections.abc import Iterable
from typing import Any, cast
from wsgiref.types import WSGIApplication

from oslo_config import cfg
from oslo_middleware import cors, http_proxy_to_wsgi
from oslo_middleware.healthcheck import Healthcheck
from oslo_middleware.healthcheck import opts as healthcheck_opts

from glance_core import PluginContext

_TOKENS = ["X-Auth-Token", "X-OpenStack-Request-ID", "X-Image-Meta-Checksum"]


def _with_defaults(opts: Iterable[cfg.Opt], **defaults: object) -> list[cfg.Opt]:
    copies = copy.deepcopy(list(opts))
    cfg.set_defaults(copies, **defaults)
    return copies


_CORS_DEFAULTS = {
    "allow_methods": ["GET", "PUT", "POST", "DELETE", "PATCH"],
    "expose_headers": [*_TOKENS, "X-Subject-Token", "X-Service-Token"],
    "allow_headers": [
        *_TOKENS,
        *("Content-MD5", "Content-Digest", "Accept-Encoding", "X-Storage-Token", "X-Identity-Status"),
        *("X-Roles", "X-Service-Catalog", "X-User-Id", "X-Tenant-Id"),
    ],
}
_HEALTHCHECK_DEFAULTS = {
    "backends": ["disable_by_file"],
    "disable_by_file_path": "/etc/glance/healthcheck_disable",
}
_HEALTHCHECK_OPTS = [*healthcheck_opts.HEALTHCHECK_OPTS, *healthcheck_opts.DISABLE_BY_FILE_OPTS]

CORS_OPTS = _with_defaults(cors.OPTS, **_CORS_DEFAULTS)
HEALTHCHECK_OPTS = _with_defaults(_HEALTHCHECK_OPTS, **_HEALTHCHECK_DEFAULTS)


def _configure(context: PluginContext, opts: list[cfg.Opt], section: str, defaults: dict[str, Any]) -> Any:
    """Change the defaults on this service's config, not on the library's global options."""
    context.conf.register_opts(opts, section)
    for name, value in defaults.items():
        context.conf.set_default(name, value, section)
    return context.options(opts, section)


def cross_origin(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    if not _configure(context, cors.OPTS, "cors", _CORS_DEFAULTS).allowed_origin:
        return app
    return cast(WSGIApplication, cors.CORS(app, context.conf))


def behind_proxy(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    if not context.options(http_proxy_to_wsgi.OPTS, "oslo_middleware").enable_proxy_headers_parsing:
        return app
    return cast(WSGIApplication, http_proxy_to_wsgi.HTTPProxyToWSGI(app, context.conf))


def healthcheck(context: PluginContext) -> WSGIApplication:
    _configure(context, _HEALTHCHECK_OPTS, "healthcheck", _HEALTHCHECK_DEFAULTS)
    try:
        return cast(WSGIApplication, Healthcheck(None, context.conf))
    except ValueError as error:
        raise context.bad_option("allowed_source_ranges", str(error), "healthcheck") from None
