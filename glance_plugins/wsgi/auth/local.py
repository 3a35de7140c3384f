"""The `local` authenticator: local mode's one user, and the guard that keeps web pages from acting as that user."""

import re
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from webob import Request

from glance_core import Caller, PluginContext
from glance_core.errors import Forbidden
from glance_plugins.wsgi.exchange import Exchange
from glance_plugins.wsgi.http.responses import error_response

ADDRESS = "127.0.0.1"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_LOOPBACK = re.compile(r"127(\.[0-9]{1,3}){3}|::1")
_ADMIN = Caller(project_id="admin", user_id="admin", roles=("admin", "member", "reader"))


class LocalAdmin:
    """Takes whoever connects from this machine for the one admin. Only `glance-api --local` turns it on."""

    challenge = ""

    def __init__(self, context: PluginContext) -> None:
        pass

    def identify(self, request: Request, /) -> Caller | None:
        # Local mode's server has seen to both already. A plugin that loads this one has not.
        if not _LOOPBACK.fullmatch(request.environ.get("REMOTE_ADDR", "")) or "X-Glance-Forwarded" in request.headers:
            return None
        if refusal := _refusal(request.environ):
            raise Forbidden(refusal)
        return _ADMIN


def refusing_other_origins(app: WSGIApplication) -> WSGIApplication:
    """Wrap `app` so that it refuses any Host or Origin but its own, also where no caller is needed."""

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if refusal := _refusal(environ):
            Exchange.of(environ).error = refusal
            return error_response(Forbidden(refusal))(environ, start_response)
        return app(environ, start_response)

    return serve


def _refusal(environ: WSGIEnvironment) -> str | None:
    # A page in the user's browser can reach loopback: under its own name (DNS rebinding), or across origins.
    host = environ.get("HTTP_HOST", "")
    if not _OWN_HOST.fullmatch(host):
        return "Local mode answers only to the Host 127.0.0.1 or localhost."
    if environ.get("HTTP_ORIGIN", f"http://{host}").lower() != f"http://{host}".lower():
        return "Local mode refuses requests from another Origin."
    return None
