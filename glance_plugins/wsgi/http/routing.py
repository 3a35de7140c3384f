"""Finding the handler for a method and a path."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from webob import Response

from glance_core.errors import ConfigError, NotFound, quoted
from glance_plugins.wsgi.http.responses import HttpError

_KNOWN_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "PATCH")


@dataclass(frozen=True)
class Route:
    """A method and a path, and the function that handles them.

    `handler(request, session, **parameters)` gets a webob request and the caller's session.
    In `path`, `{name}` is one segment and `{name*}` all the rest. Allow lists a path's methods in the order
    of their routes. With `rejects_body`, a request that has one gets 400.
    """

    method: str
    path: str
    handler: Callable[..., Response]
    rejects_body: bool = False


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        by_path: dict[str, dict[str, Route]] = {}
        for route in routes:
            if by_path.setdefault(route.path, {}).setdefault(route.method, route) is not route:
                raise ConfigError(f"two plugins offer the route {route.method} {route.path}")
        # The fewest parameters first, so that /v2/cache/clean is not taken for /v2/cache/{image_id}.
        paths = sorted(by_path, key=lambda path: path.count("{"))
        self._resources = [(_pattern(path), by_path[path]) for path in paths]

    def match(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        for pattern, methods in self._resources:
            if found := pattern.fullmatch(path):
                if method not in methods:
                    raise HttpError(405, f"This resource does not take {method}.", {"Allow": ", ".join(methods)})
                return methods[method], found.groupdict()
        if method not in _KNOWN_METHODS:
            raise HttpError(501, f"The method {quoted(method)} is not implemented.")
        raise NotFound(f"There is no resource {quoted(path)}.")


def _pattern(path: str) -> re.Pattern[str]:
    def segment(text: str) -> str:
        if text.endswith("*}"):
            return f"(?P<{text[1:-2]}>.+?)"
        return f"(?P<{text[1:-1]}>[^/]+)" if text.startswith("{") else re.escape(text)

    return re.compile("/+".join(map(segment, path.split("/"))), re.DOTALL)
