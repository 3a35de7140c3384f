"""The innermost application: identify the caller, run one handler, and answer whatever happens."""

import logging
import time
from collections.abc import Callable, Iterable
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIEnvironment

from oslo_context.context import RequestContext
from webob import Request, Response

from glance_core import Caller, Glance
from glance_core.errors import GlanceError, Invalid, one_line
from glance_plugins.wsgi.auth.headers import new_request_id
from glance_plugins.wsgi.http.bodies import Body
from glance_plugins.wsgi.http.responses import HttpError, error_response
from glance_plugins.wsgi.http.routing import Router

LOG = logging.getLogger(__name__)


class Api:
    """The WSGI application that runs the handlers, and logs one line for each request."""

    def __init__(self, glance: Glance, router: Router, identify: Callable[[WSGIEnvironment], Caller]) -> None:
        self._glance, self._router, self._identify = glance, router, identify

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        self._glance.keep_recovering()  # other WSGI servers do not say when they have forked
        began, reason = time.perf_counter(), ""
        # oslo.log finds this in a thread-local, and puts the ids on every line.
        log_context = RequestContext(request_id=new_request_id())
        try:
            caller = self._identify(environ)
            log_context.user_id, log_context.project_id = caller.user_id, caller.project_id
            log_context.request_id = caller.request_id or log_context.request_id
            response = self._handle(Request(environ), caller)
        except GlanceError as error:
            response, reason = error_response(error), f": {one_line(error)}"
        except Exception:
            LOG.exception("Unexpected error")
            message = f"An unexpected error occurred. The service's log has it under {log_context.request_id}."
            response = error_response(HttpError(500, message))
        status = response.status_code
        if status != 401:
            response.headerlist.append(("x-openstack-request-id", "req-" + log_context.request_id.removeprefix("req-")))
        if LOG.isEnabledFor(level := logging.ERROR if status >= 500 else logging.INFO):
            path = quote(environ["PATH_INFO"], encoding="latin-1")
            seconds = time.perf_counter() - began
            LOG.log(level, "%s %s %d in %.3f s%s", environ["REQUEST_METHOD"], path, status, seconds, reason)
        return response(environ, start_response)

    def _handle(self, request: Request, caller: Caller) -> Response:
        try:
            path = request.environ["PATH_INFO"].encode("latin-1").decode()
        except UnicodeError:
            raise Invalid("The path is not UTF-8.") from None
        route, parameters = self._router.match(request.method, path)
        if route.rejects_body and Body.of(request.environ).read(1):
            raise Invalid("This request takes no body.")
        return route.handler(request, self._glance.acting_as(caller), **parameters)
