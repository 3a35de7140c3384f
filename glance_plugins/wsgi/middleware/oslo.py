"""OpenStack's own middleware, each set up from this service's config, and left out where that turns it off."""

from typing import Any, cast
from wsgiref.types import WSGIApplication

from oslo_config import cfg
from oslo_middleware import cors, http_proxy_to_wsgi
from oslo_middleware.exceptions import ConfigInvalid
from oslo_middleware.healthcheck import Healthcheck
from oslo_middleware.healthcheck import opts as healthcheck_opts
from stevedore import NamedExtensionManager

from glance_core import PluginContext

_COMMON_HEADERS = ["X-Auth-Token", "X-OpenStack-Request-ID", "X-Image-Meta-Checksum"]
_CORS_DEFAULTS = {
    "allow_methods": ["GET", "PUT", "POST", "DELETE", "PATCH"],
    "expose_headers": [*_COMMON_HEADERS, "X-Subject-Token", "X-Service-Token"],
    "allow_headers": [
        *_COMMON_HEADERS,
        *("Content-MD5", "Content-Digest", "Accept-Encoding", "X-Storage-Token", "X-Identity-Status"),
        *("X-Roles", "X-Service-Catalog", "X-User-Id", "X-Tenant-Id"),
    ],
}
_HEALTHCHECK_DEFAULTS = {
    "backends": ["disable_by_file"],
    "disable_by_file_path": "/etc/glance/healthcheck_disable",
}
_HEALTHCHECK_OPTS = [*healthcheck_opts.HEALTHCHECK_OPTS, *healthcheck_opts.DISABLE_BY_FILE_OPTS]


def _configure(context: PluginContext, opts: list[cfg.Opt], section: str, defaults: dict[str, Any]) -> Any:
    """Return a library's options, with our defaults. Those are set on this service's config, not globally."""
    context.conf.register_opts(opts, section)
    for name, value in defaults.items():
        context.conf.set_default(name, value, section)
    return context.options(opts, section)


def cross_origin(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    if not _configure(context, cors.OPTS, "cors", _CORS_DEFAULTS).allowed_origin:
        return app
    return cast(WSGIApplication, cors.CORS(app, context.conf))


def trusts_proxy(context: PluginContext) -> bool:
    return bool(context.options(http_proxy_to_wsgi.OPTS, "oslo_middleware").enable_proxy_headers_parsing)


def behind_proxy(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    if not trusts_proxy(context):
        return app
    return cast(WSGIApplication, http_proxy_to_wsgi.HTTPProxyToWSGI(app, context.conf))


def healthcheck(context: PluginContext) -> WSGIApplication:
    installed = NamedExtensionManager[Any](Healthcheck.NAMESPACE, []).entry_points_names()
    for name in _configure(context, _HEALTHCHECK_OPTS, "healthcheck", _HEALTHCHECK_DEFAULTS).backends:
        if name not in installed:
            raise context.bad_option("backends", f"{name!r} is none of {', '.join(installed)}", "healthcheck")
    try:
        return cast(WSGIApplication, Healthcheck(None, context.conf))
    except ConfigInvalid as error:
        raise context.bad_option("backends", str(error), "healthcheck") from None
    except ValueError as error:
        raise context.bad_option("allowed_source_ranges", str(error), "healthcheck") from None


def disabling_file(context: PluginContext) -> str | None:
    """Return the file whose presence fails the health check, if the config has one."""
    options = _configure(context, _HEALTHCHECK_OPTS, "healthcheck", _HEALTHCHECK_DEFAULTS)
    return options.disable_by_file_path if "disable_by_file" in options.backends else None
