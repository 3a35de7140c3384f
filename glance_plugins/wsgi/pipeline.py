"""Building the application: the routes, and the middleware in its order. [paste_deploy] flavor chooses the form."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from oslo_config import cfg

from glance_core import Glance, PluginContext
from glance_plugins.wsgi.auth import keystone, local
from glance_plugins.wsgi.auth.headers import IdentityHeaders
from glance_plugins.wsgi.dispatch import Api
from glance_plugins.wsgi.http.bodies import discarding_unread_body
from glance_plugins.wsgi.http.routing import Router
from glance_plugins.wsgi.middleware import oslo, profiler
from glance_plugins.wsgi.middleware.versions import negotiating
from glance_plugins.wsgi.v2.routes import built_in_routes
from glance_plugins.wsgi.v2.site import Site

SECTION = "paste_deploy"
OPTS = [
    cfg.StrOpt(
        "flavor",
        default="keystone",
        help="keystone, or trusted-auth to believe the identity headers that a proxy of yours sets. "
        "Either may end in +caching or +cachemanagement.",
    )
]
_CACHE_FLAVORS = ("caching", "cachemanagement")


def make_app(glance: Glance) -> WSGIApplication:
    """Return the API as a WSGI application. Callers are authenticated as the config's flavor says."""
    context, site = glance.context, Site.of(glance)
    authentication = _authentication(context)
    app: WSGIApplication = Api(glance, _router(glance, site), IdentityHeaders(context).caller)
    for wrap in context.load_all("glance_wsgi.middleware"):
        app = wrap(app)
    if authentication == "keystone":
        app = keystone.authenticating(app, context)
    app = profiler.profiling(app, context)
    app = negotiating(app, site)
    app = oslo.behind_proxy(app, context)
    app = oslo.cross_origin(app, context)
    return discarding_unread_body(_with_healthcheck(app, context))


def make_local_app(glance: Glance) -> WSGIApplication:
    """Return the application of local mode. Every caller is the one admin, so requests from web pages are refused."""
    site = Site.of(glance)
    app = negotiating(Api(glance, _router(glance, site), local.admin), site)
    return discarding_unread_body(local.refusing_other_origins(_with_healthcheck(app, glance.context)))


def _router(glance: Glance, site: Site) -> Router:
    glance.context.options(OPTS, SECTION)  # plugins may read the flavor
    from_plugins = [route for routes in glance.context.load_all("glance_wsgi.routes") for route in routes]
    return Router([*built_in_routes(site), *from_plugins])


def _authentication(context: PluginContext) -> str:
    flavor = context.options(OPTS, SECTION).flavor or "keystone"
    if flavor in _CACHE_FLAVORS:  # open to all in Glance
        flavor = f"keystone+{flavor}"
    authentication, _, cache = flavor.partition("+")
    if authentication not in ("keystone", "trusted-auth") or cache not in ("", *_CACHE_FLAVORS):
        cause = f"must be keystone or trusted-auth, alone or with +caching or +cachemanagement; not {flavor!r}"
        raise context.bad_option("flavor", cause, SECTION)
    return authentication


def _with_healthcheck(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    healthcheck = oslo.healthcheck(context)

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_probe = environ.get("PATH_INFO", "").rstrip("/") == "/healthcheck"
        return (healthcheck if is_probe else app)(environ, start_response)

    return serve
