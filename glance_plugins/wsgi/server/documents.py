"""Knowing which connections are receiving or sending a document, which unlike image data takes a client no time."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from glance_plugins.wsgi.http.bodies import RECEIVING_KEY


class Documents:
    """The documents that are on their way. They wait for no turn, so slow ones could take all of a worker's threads."""

    def __init__(self) -> None:
        self._since: dict[socket.socket, float] = {}

    def watching(self, app: WSGIApplication) -> WSGIApplication:
        """Wrap `app`. Call `forget` at the end of each of its requests."""

        def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            def start(status: str, headers: list[tuple[str, str]], *rest: Any, **named: Any) -> Any:
                if _is_document(headers):
                    self._since[client] = time.monotonic()
                return start_response(status, headers, *rest, **named)

            client = environ["gunicorn.socket"]
            environ[RECEIVING_KEY] = partial(self._receiving, client)
            return app(environ, start)

        return serve

    def forget(self, client: socket.socket) -> None:
        self._since.pop(client, None)

    def begun_by(self, moment: float) -> list[socket.socket]:
        return [client for client, began in self._since.copy().items() if began <= moment]

    @contextmanager
    def _receiving(self, client: socket.socket) -> Iterator[None]:
        self._since[client] = time.monotonic()
        try:
            yield
        finally:
            self.forget(client)


def _is_document(headers: list[tuple[str, str]]) -> bool:
    media_type = next((value for name, value in headers if name.lower() == "content-type"), "text/")
    return media_type.startswith(("text/", "application/json"))
