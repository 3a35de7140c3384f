"""/readiness: whether this server should be sent requests. It comes before authentication."""

import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from webob import Response

from glance_core import Glance
from glance_core.errors import GlanceError
from glance_plugins.wsgi.exchange import Exchange
from glance_plugins.wsgi.http.responses import HttpError, json_response
from glance_plugins.wsgi.http.routing import Router
from glance_plugins.wsgi.middleware import oslo

PATH = "/readiness"


def answering_readiness(app: WSGIApplication, glance: Glance, router: Router) -> WSGIApplication:
    """Wrap `app` so that /readiness is answered, unless a plugin has a route of its own there."""
    if router.find(PATH):
        return app
    disabling_file = oslo.disabling_file(glance.context)

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ.get("PATH_INFO", "").rstrip("/") != PATH:
            return app(environ, start_response)
        exchange = Exchange.of(environ)
        exchange.route = PATH
        if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
            return _verdict(glance, disabling_file)(environ, start_response)
        refusal = HttpError(405, "This resource takes only GET and HEAD.", {"Allow": "GET, HEAD"})
        return exchange.refuse(refusal)(environ, start_response)

    return serve


def _verdict(glance: Glance, disabling_file: str | None) -> Response:
    try:
        failing = {part: cause for part, cause in glance.readiness().items() if cause}
    except GlanceError as error:
        failing = {"service": str(error)}
    if disabling_file and os.path.exists(disabling_file):
        failing["service"] = "The health check is disabled by its file."
    response = json_response({"ready": not failing, "failing": failing}, 503 if failing else 200)
    response.headerlist.append(("Cache-Control", "no-store"))
    return response
