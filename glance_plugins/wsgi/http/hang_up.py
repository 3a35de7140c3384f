"""Noticing that a client has gone, without reading from it."""

import select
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
