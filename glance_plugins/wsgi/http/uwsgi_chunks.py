"""Reading a chunked body under uWSGI, with gunicorn's parser in place of uWSGI's.

`uwsgi.chunked_read` takes a size line that is empty or is no number for the last chunk, and skips the two bytes after
a chunk unseen. What it returns for a damaged body is what it returns for a shorter, whole one, so no check of its
results can help. The bytes as they were sent are needed, and the first of them are in the buffer into which uWSGI read
the request's head. Only its C interface, which it exports for its plugins, hands those out.
"""

import ctypes
import errno
import os
import re
import select
import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any
from wsgiref.types import WSGIEnvironment

from gunicorn.http.body import ChunkedReader
from gunicorn.http.unreader import SocketUnreader

_FIELD = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+:[^\0\r\n]*")
_DEFAULT_SECONDS = 4  # uWSGI's own socket-timeout
# On these sockets the bytes are wrapped once more.
_WRAPPING_SOCKETS = ("https-socket", "ssl-socket", "suwsgi-socket", "fastcgi-socket", "fastcgi-nph-socket")


def reader(environ: WSGIEnvironment) -> Callable[[int], bytes] | None:
    """Return the function that reads the request's decoded body, or None if its bytes are out of reach."""
    stream, options = environ["wsgi.input"], sys.modules["uwsgi"].opt
    # uwsgi_Input is an object's head and one pointer, to the request.
    is_uwsgis = f"{type(stream).__module__}.{type(stream).__name__}" == "uwsgi._Input"
    has_layout = type(stream).__basicsize__ == object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    if not (is_uwsgis and has_layout and _read_body()) or any(name in options for name in _WRAPPING_SOCKETS):
        return None
    seconds = options.get("chunked-input-timeout") or options.get("socket-timeout") or _DEFAULT_SECONDS
    connection = _Connection(stream, int(seconds[-1] if isinstance(seconds, list) else seconds))
    request = SimpleNamespace(parse_headers=lambda data, from_trailer: _check_trailers(data))
    read: Callable[[int], bytes] = ChunkedReader(request, SocketUnreader(connection)).read
    return read


class _Connection:
    """The bytes that follow a request's head, as a socket gives them."""

    def __init__(self, stream: Any, seconds: int) -> None:
        self._request = ctypes.c_void_p.from_address(id(stream) + object.__basicsize__).value
        self._seconds, self._poller = seconds, select.poll()
        self._poller.register(stream.fileno(), select.POLLIN)
        self._buffer = ctypes.create_string_buffer(1 << 18)

    def recv(self, size: int) -> bytes:
        while (count := _read_body()(self._request, self._buffer, min(size, len(self._buffer)))) < 0:
            if (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
                raise OSError(code, os.strerror(code))
            if not self._poller.poll(self._seconds * 1000):
                raise TimeoutError
        return ctypes.string_at(self._buffer, count)


@cache
def _read_body() -> Any:
    """Return uWSGI's read(2) for a request's body, which first empties that buffer; None if it is not exported."""
    # pyuwsgi is a library, whose symbols may be private to it. Otherwise uWSGI is the program itself.
    library = ctypes.CDLL(getattr(sys.modules.get("pyuwsgi"), "__file__", None), use_errno=True)
    if function := getattr(library, "uwsgi_proto_base_read_body", None):
        function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t), ctypes.c_ssize_t
    return function


def _check_trailers(section: bytes) -> None:
    """Refuse what follows the last chunk unless it is header fields, for it may be more of the data."""
    if not all(_FIELD.fullmatch(line) for line in section.split(b"\r\n")):
        raise ValueError("malformed trailer")
