"""Local mode's one user, and the guard that keeps web pages from acting as that user."""

import re
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from glance_core import Caller
from glance_core.errors import Forbidden
from glance_plugins.wsgi.auth.headers import request_id
from glance_plugins.wsgi.http.responses import error_response

ADDRESS = "127.0.0.1"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


def admin(environ: WSGIEnvironment) -> Caller:
    roles = ("admin", "member", "reader")
    return Caller(project_id="admin", user_id="admin", roles=roles, request_id=request_id(environ))


def refusing_other_origins(app: WSGIApplication) -> WSGIApplication:
    """Wrap `app` so that it refuses any Host or Origin but its own.

    A page in the user's browser can reach loopback: under its own name (DNS rebinding), or across origins.
    """

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        if not _OWN_HOST.fullmatch(host):
            refusal = "Local mode answers only to the Host 127.0.0.1 or localhost."
        elif environ.get("HTTP_ORIGIN", f"http://{host}").lower() != f"http://{host}".lower():
            refusal = "Local mode refuses requests from another Origin."
        else:
            return app(environ, start_response)
        return error_response(Forbidden(refusal))(environ, start_response)

    return serve
