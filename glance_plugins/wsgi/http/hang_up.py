"""Noticing that a client has gone, without reading from it, and hanging up on one."""

import select
import socket
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

from glance_plugins.wsgi.http.responses import HttpError

_HAS_CLOSED: int = getattr(select, "POLLRDHUP", 0)  # Linux alone has it; a reset is reported everywhere


def check_client(environ: WSGIEnvironment) -> None:
    """Raise if the client has hung up. Servers other than gunicorn and uWSGI do not tell."""
    connection = environ["wsgi.input"] if "uwsgi.version" in environ else environ.get("gunicorn.socket")
    if connection is not None and hasattr(connection, "fileno"):
        poller = select.poll()
        poller.register(connection, _HAS_CLOSED)
        if poller.poll(0):
            raise HttpError(408, "The client hung up while the request waited for its turn.")


def shut_down(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    """End a connection that another thread may be using."""
    with suppress(OSError):
        socket.socket.shutdown(connection, how)  # an SSLSocket's own would have that thread go on without TLS
