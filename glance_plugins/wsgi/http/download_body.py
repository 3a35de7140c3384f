"""Image data as the body of a response, which breaks off if the data fails on the way."""

import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from glance_core import Download, get_logger
from glance_core.errors import GlanceError, one_line
from glance_plugins.wsgi.http.hang_up import shut_down

LOG = get_logger(__name__)


class DownloadBody:
    """A download as a WSGI body. It takes the download over, and closes it.

    A wrapper around it would lose sendfile. To hear of its end, set `on_close`, which gets the number of bytes sent.
    """

    def __init__(self, data: Download) -> None:
        self._data = data
        self.on_close: Callable[[int], None] = lambda sent: None
        try:
            # Before the status is sent, so that a small image that is damaged gets a 503 with the cause.
            self._first = data.read1() if data.image.size in (None, data.length) else b""
        except BaseException:
            data.close()
            raise

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        try:
            yield from iter(self._data.read1, b"")
        except GlanceError as error:
            self._log(error)
            raise  # WSGI has no other way to have the connection closed

    def sent_to(self, connection: socket.socket) -> Iterator[bytes]:
        """Yield the start, with which the server sends the headers, and write the rest to its socket."""
        with closing(self):
            try:
                yield self._first
                if self._data.length is None or isinstance(connection, ssl.SSLSocket):  # to be framed or encrypted
                    yield from iter(self._data.read1, b"")
                else:
                    self._data.send_to(connection)
            except GlanceError as error:
                self._log(error)
                shut_down(connection)

    def close(self) -> None:
        try:
            self._data.close()
        finally:
            self.on_close(self._data.delivered)

    def _log(self, error: GlanceError) -> None:
        LOG.error("A download of image %s was broken off: %s", self._data.image.id, one_line(error))


def sending_files(app: WSGIApplication) -> WSGIApplication:
    """Wrap `app`, as gunicorn's outermost layer, so that a download that no middleware has touched uses sendfile."""

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        body = app(environ, start_response)
        return body.sent_to(environ["gunicorn.socket"]) if isinstance(body, DownloadBody) else body

    return serve
