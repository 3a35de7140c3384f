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
import socket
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
_PLAIN, _TLS = "uwsgi_proto_base_read_body", "uwsgi_proto_ssl_read_body"
# The function that reads from each kind of socket. FastCGI wraps the bytes once more.
_SOCKETS = {
    **dict.fromkeys(("socket", "uwsgi-socket", "http-socket", "http11-socket"), _PLAIN),
    **dict.fromkeys(("https-socket", "ssl-socket", "suwsgi-socket"), _TLS),
    **dict.fromkeys(("fastcgi-socket", "fastcgi-nph-socket"), None),
}


def reader(environ: WSGIEnvironment) -> Callable[[int], bytes] | None:
    """Return the function that reads the request's decoded body, or None if its bytes are out of reach."""
    stream, options = environ["wsgi.input"], sys.modules["uwsgi"].opt
    # uwsgi_Input is an object's head and one pointer, to the request.
    is_uwsgis = f"{type(stream).__module__}.{type(stream).__name__}" == "uwsgi._Input"
    has_layout = type(stream).__basicsize__ == object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    if not (is_uwsgis and has_layout and (name := _reading_function(stream, options)) and _exported(name)):
        return None
    seconds = options.get("chunked-input-timeout") or options.get("socket-timeout") or _DEFAULT_SECONDS
    connection = _Connection(stream, name, int(_values(seconds)[-1]))
    request = SimpleNamespace(parse_headers=lambda data, from_trailer: _check_trailers(data))
    read: Callable[[int], bytes] = ChunkedReader(request, SocketUnreader(connection)).read
    return read


def _reading_function(stream: Any, options: dict[str, Any]) -> str | None:
    """Name the function for the socket that this request came by, or return None if that is in doubt.

    The one for TLS would crash on a plain connection. Only the port can tell, since a client's header sets the scheme.
    """
    listeners = [(function, each) for name, function in _SOCKETS.items() for each in _values(options.get(name, []))]
    if all(function == _PLAIN for function, _ in listeners):
        return _PLAIN
    with socket.socket(fileno=os.dup(stream.fileno())) as connection:
        address = connection.getsockname()
    end = f":{address[1]}" if isinstance(address, tuple) else address
    found = {function for function, each in listeners if os.fsdecode(each).partition(",")[0].endswith(end)}
    return found.pop() if len(found) == 1 else None


def _values(option: Any) -> list[Any]:
    return option if isinstance(option, list) else [option]


class _Connection:
    """The bytes that follow a request's head, as a socket gives them."""

    def __init__(self, stream: Any, function: str, seconds: int) -> None:
        self._request = ctypes.c_void_p.from_address(id(stream) + object.__basicsize__).value
        self._read, self._seconds, self._poller = _exported(function), seconds, select.poll()
        self._poller.register(stream.fileno(), select.POLLIN)
        self._buffer = ctypes.create_string_buffer(1 << 18)

    def recv(self, size: int) -> bytes:
        while True:
            ctypes.set_errno(0)  # the end of a TLS connection is a failure that sets none
            if (count := self._read(self._request, self._buffer, min(size, len(self._buffer)))) >= 0:
                return ctypes.string_at(self._buffer, count)
            if (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
                raise OSError(code, os.strerror(code))
            if not self._poller.poll(self._seconds * 1000):
                raise TimeoutError


@cache
def _exported(name: str) -> Any:
    """Return a read(2) of uWSGI's for a request's body, which first empties that buffer; None if it has no such."""
    # pyuwsgi is a library, whose symbols may be private to it. Otherwise uWSGI is the program itself.
    library = ctypes.CDLL(getattr(sys.modules.get("pyuwsgi"), "__file__", None), use_errno=True)
    if function := getattr(library, name, None):
        function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t), ctypes.c_ssize_t
    return function


def _check_trailers(section: bytes) -> None:
    """Refuse what follows the last chunk unless it is header fields, for it may be more of the data."""
    if not all(_FIELD.fullmatch(line) for line in section.split(b"\r\n")):
        raise ValueError("malformed trailer")
