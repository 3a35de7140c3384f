"""OpenStack's own middleware, each set up from this service's config, and left out where that turns it off."""

import re
from collections.abc import Sequence
from typing import Any, cast
from wsgiref.types import WSGIApplication

from oslo_config import cfg
from oslo_middleware import cors, http_proxy_to_wsgi
from oslo_middleware.exceptions import ConfigInvalid
from oslo_middleware.healthcheck import Healthcheck
from oslo_middleware.healthcheck import opts as healthcheck_opts
from stevedore import NamedExtensionManager
from webob.exc import HTTPNotFound

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.wsgi.paste.wishes import Wishes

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
_HEALTHCHECK_OPTS = [
    *healthcheck_opts.HEALTHCHECK_OPTS,
    *healthcheck_opts.DISABLE_BY_FILE_OPTS,
    *healthcheck_opts.DISABLE_BY_FILES_OPTS,
    *healthcheck_opts.ENABLE_BY_FILES_OPTS,
]
_PATH = cfg.StrOpt("path", default="/healthcheck")  # of the filter, which oslo.middleware no longer has
_STOCK_PASTE = {"backends": "disable_by_file", "disable_by_file_path": "/etc/glance/healthcheck_disable"}


def _configure(context: PluginContext, opts: list[cfg.Opt], section: str, defaults: dict[str, Any]) -> Any:
    """Return a library's options, with our defaults. Those are set on this service's config, not globally."""
    context.conf.register_opts(opts, section)
    for name, value in defaults.items():
        context.conf.set_default(name, value, section)
    return context.options(opts, section)


def take_settings(context: PluginContext, wishes: Wishes) -> None:
    """Lay the paste file's settings over the config's, as the middleware does in Glance."""
    sections: dict[str, Sequence[cfg.Opt]] = {
        "cors": cors.OPTS,
        "oslo_middleware": http_proxy_to_wsgi.OPTS,
        "healthcheck": _HEALTHCHECK_OPTS,
    }
    for section, opts in sections.items():
        context.conf.register_opts(opts, section)
        for name, value in _settings(wishes, section, opts).items():
            try:
                context.conf.set_override(name, value.replace("$", "$$"), section)
            except ValueError as error:
                raise wishes.bad_part(wishes.parts(section)[0], f"{name}: {error}") from None


def _settings(wishes: Wishes, section: str, opts: Sequence[cfg.Opt]) -> dict[str, str]:
    """Return what the paste file says of these options, less the stock values, which nobody has chosen."""
    known, parts = {opt.dest for opt in opts}, wishes.parts(section)
    found = [
        {name: value for name, value in part.settings.items() if name in known and _STOCK_PASTE.get(name) != value}
        for part in parts
    ]
    for part, settings in zip(parts, found, strict=True):
        if settings != found[0]:
            raise wishes.bad_part(part, f"differs from {parts[0].name}; give both the same settings")
    return found[0] if found else {}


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


def healthcheck(context: PluginContext, wishes: Wishes) -> WSGIApplication:
    def bad(name: str, cause: str) -> ConfigError:
        if name in _settings(wishes, "healthcheck", _HEALTHCHECK_OPTS):
            return wishes.bad_part(wishes.parts("healthcheck")[0], f"{name}: {cause}")
        return context.bad_option(name, cause, "healthcheck")

    installed = NamedExtensionManager[Any](Healthcheck.NAMESPACE, []).entry_points_names()
    options = _configure(context, _HEALTHCHECK_OPTS, "healthcheck", _HEALTHCHECK_DEFAULTS)
    for name in options.backends:
        if name not in installed:
            raise bad("backends", f"{name!r} is none of {', '.join(installed)}")
    for entry in filter(None, options.disable_by_file_paths):  # the backend would be left out, with a line in the log
        if not re.match(r"[0-9]+:", entry):
            raise bad("disable_by_file_paths", f"{entry!r} is not PORT:PATH")
    try:  # the 404 is for those whom allowed_source_ranges or ignore_proxied_requests keeps out
        return cast(WSGIApplication, Healthcheck(HTTPNotFound(), context.conf))
    except ConfigInvalid as error:
        raise bad("backends", str(error)) from None
    except ValueError as error:
        raise bad("allowed_source_ranges", str(error)) from None


def healthcheck_paths(context: PluginContext, wishes: Wishes) -> set[str]:
    """Return the usual path, and any at which the paste file has the check: as an application, or as a filter."""
    paths = {"/healthcheck"}
    for part in wishes.parts("healthcheck"):
        if part.kind.startswith("filter"):
            path = part.settings.get("path") or context.options([_PATH], "healthcheck").path
            paths.add(f"{part.mount}/{path.strip('/')}".rstrip("/"))
        else:
            paths.add(part.mount)
    return paths


def disabling_file(context: PluginContext) -> str | None:
    """Return the file whose presence fails the health check, if the config has one."""
    options = _configure(context, _HEALTHCHECK_OPTS, "healthcheck", _HEALTHCHECK_DEFAULTS)
    return options.disable_by_file_path if "disable_by_file" in options.backends else None
