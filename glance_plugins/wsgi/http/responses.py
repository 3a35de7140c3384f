"""Responses: JSON documents, and the one table that turns the core's errors into statuses."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import orjson
from webob import Request, Response, exc

from glance_core import errors

RETRY_AFTER_SECONDS = 10
STATUSES: Mapping[type[errors.GlanceError], int] = {
    errors.Invalid: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Gone: 410,
    errors.LimitExceeded: 413,
    errors.InvalidImageData: 415,
    errors.RangeNotSatisfiable: 416,
    errors.GlanceError: 503,  # DataNotFound too: only a download may answer it with 204
}


class HttpError(errors.GlanceError):
    """An error that exists only in HTTP. A handler raises it for a 4xx or 5xx that no error of the core gives."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        if status < 400 or status not in exc.status_map:
            raise ValueError(f"{status} is no known error status of HTTP")
        super().__init__(message)
        self.status, self.headers = status, headers or {}


def json_response(document: object, status: int = 200) -> Response:
    """Return a document as JSON. Times are written in whole seconds, as in 2027-01-31T12:00:00Z."""
    body = orjson.dumps(document, option=orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS)
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
    return Response(status=status, headerlist=headers, app_iter=[body])


def created(request: Request, document: object, path: str) -> Response:
    """Return 201 with a JSON document, and the Location of `path` under the prefix at which the API is mounted."""
    response = json_response(document, 201)
    response.location = quote(request.environ.get("SCRIPT_NAME", "").rstrip("/"), encoding="latin-1") + path
    return response


def accepted() -> Response:
    """Return 202 with no body."""
    return Response(status=202, headerlist=[("Content-Length", "0")])


def no_content() -> Response:
    """Return 204."""
    return Response(status=204)


def error_response(error: errors.GlanceError) -> Response:
    """Return an error's page, as HTML, JSON or text according to Accept. It has webob's form, which clients parse."""
    if isinstance(error, HttpError):
        status, headers = error.status, error.headers
    else:
        status, headers = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), {}
    if isinstance(error, errors.RangeNotSatisfiable):
        headers = {"Content-Range": f"bytes */{error.size}"}
    if isinstance(error, errors.Overloaded):
        headers = {"Retry-After": str(RETRY_AFTER_SECONDS)}
    page = _page_class(status)(headers=dict(headers))
    page.explanation = str(error)
    return page


@cache
def _page_class(status: int) -> type[exc.WSGIHTTPException]:
    def plain_body(page: exc.WSGIHTTPException, environ: Any) -> str:
        # webob's own would drop whatever in the message looks like a tag.
        return f"{page.status}\n\n{page.explanation}\n\n   "

    stock = exc.status_map[status]
    return type(
        "ErrorPage",
        (exc.WSGIHTTPException,),
        {"code": status, "title": stock.title, "plain_body": plain_body},
    )
