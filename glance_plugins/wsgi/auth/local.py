"""The `local` authenticator: local mode's one user, and the guard that keeps web pages from acting as that user."""

import hmac
import os
import re
import secrets
from collections.abc import Iterable
from functools import cache
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from webob import Request

from glance_core import Caller, PluginContext
from glance_core.errors import Forbidden, Unauthenticated
from glance_plugins.wsgi.auth import peer
from glance_plugins.wsgi.exchange import Exchange
from glance_plugins.wsgi.http.responses import error_response

ADDRESS = "127.0.0.1"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_LOOPBACK = re.compile(r"127(\.[0-9]{1,3}){3}|::1")
# The headers by which proxies, tunnels and CDNs give themselves away, X-Glance-Forwarded among them.
_OF_A_PROXY = re.compile(
    r"HTTP_(VIA|CDN_LOOP|X_(ORIGINAL|ENVOY)_.*|.*FORWARDED.*|.*(REAL|CLIENT|CONNECTING|ORIGINATING|REMOTE)_?(IP|ADDR))"
)
_ADMIN = Caller(project_id="admin", user_id="admin", roles=("admin", "member", "reader"))


def secret(context: PluginContext) -> str | None:
    """Make the token that stands for the user, if the system cannot tell who connects. It is for `context.shared`."""
    return None if peer.can_tell() else _token()


@cache
def _token() -> str:
    """One for the process, so that it outlives a reload."""
    return secrets.token_hex(24)


class LocalAdmin:
    """Takes the user who started the server for the one admin. Only `glance-api --local` turns it on."""

    challenge = ""

    def __init__(self, context: PluginContext) -> None:
        self._secret = context.shared(secret)

    def identify(self, request: Request, /) -> Caller | None:
        environ = request.environ
        # Local mode's server has seen to both already. A plugin that loads this one has not.
        if not _LOOPBACK.fullmatch(environ.get("REMOTE_ADDR", "")):
            return None
        if refusal := _refusal(environ):
            raise Forbidden(refusal)
        # A proxy that the user runs would lend the user's identity to all of its clients.
        if key := next(filter(_OF_A_PROXY.fullmatch, environ), None):
            header = key.removeprefix("HTTP_").replace("_", "-").title()
            raise Unauthenticated(f"Local mode serves no request that a proxy forwarded, and this one has {header}.")
        if self._secret is not None:
            if not hmac.compare_digest(environ.get("HTTP_X_AUTH_TOKEN", "").encode(), self._secret.encode()):
                raise Unauthenticated("Local mode needs the secret that it printed at start-up, in X-Auth-Token.")
        elif "gunicorn.socket" not in environ or peer.user_of(environ["gunicorn.socket"]) != os.geteuid():
            raise Unauthenticated("Local mode serves only the user who started it, and this connection is not theirs.")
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
