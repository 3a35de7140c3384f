"""Telling the `on_request` hooks of each request, whichever layer answers it."""

import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from glance_core import Glance
from glance_core.ports import AnsweredRequest
from glance_plugins.wsgi.exchange import KEY, UNEXPECTED, Exchange


class ApiRequest(AnsweredRequest):
    """A request for the access log: not a health check, a list of versions or middleware's own answer."""


def reporting(app: WSGIApplication, glance: Glance) -> WSGIApplication:
    """Wrap `app` so that each request is reported once, as soon as its status is known."""

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        exchange = environ[KEY] = Exchange(environ)
        method, began, is_reported = environ["REQUEST_METHOD"], time.perf_counter(), False

        def report(status: int) -> None:
            nonlocal is_reported
            if is_reported:
                return
            is_reported = True
            request = (ApiRequest if exchange.is_logged else AnsweredRequest)(
                method=method,
                path=quote(exchange.path, encoding="latin-1", errors="replace"),
                route=exchange.route,
                status=status,
                seconds=time.perf_counter() - began,
                caller=exchange.caller,
                error=exchange.error if status >= 400 else None,  # CORS turns a preflight's 401 into 200
            )
            glance.report_request(request)

        def start(status: str, *rest: Any, **named: Any) -> Any:
            report(int(status[:3]))
            return start_response(status, *rest, **named)

        try:
            return app(environ, start)
        except Exception:  # from middleware; the WSGI server logs it and answers
            exchange.error = UNEXPECTED
            report(500)
            raise

    return serve
