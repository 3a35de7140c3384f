"""Waiting for a remote server such that the wait can be stopped, and ends if the server is too slow."""

import errno
import io
import os
import select
import socket
import ssl
import time
from collections.abc import Callable
from http.client import HTTPResponse
from typing import Any, TypeVar

from glance_core.errors import Unavailable
from glance_core.runtime.stopping import raise_if_stopped

CHECKPOINT_SECONDS = 0.2

Result = TypeVar("Result")


class Pace:
    """The pace of one download, over all its requests. A server may fall `timeout` seconds behind `min_rate`.

    Only the time spent waiting for the server counts. Silence for `timeout` raises `TimeoutError` instead.
    """

    def __init__(self, timeout: float, min_rate: int, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._timeout, self._min_rate, self._checkpoint = timeout, min_rate, checkpoint
        self._seconds_behind = 0.0

    def count(self, seconds: float, size: int, host: str) -> None:
        """Note that so many bytes took so long. Raise `Unavailable` if that is too slow."""
        if self._min_rate:
            self._seconds_behind = max(self._seconds_behind + seconds - size / self._min_rate, 0)
            if self._seconds_behind > self._timeout:
                raise Unavailable(
                    f"{host} is too slow: it sends less than {self._min_rate} bytes a second "
                    "([import_download] min_rate)."
                )

    def connect(self, host: str, port: int) -> socket.socket:
        """Connect as `socket.create_connection` does."""
        failure = OSError()
        for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            connection = socket.socket(family, kind, protocol)
            try:
                self._connect(connection, address)
            except BaseException as error:
                connection.close()
                if not isinstance(error, OSError):
                    raise
                failure = error
            else:
                return connection
        raise failure

    def tls_socket_class(self) -> type[ssl.SSLSocket]:
        """Return the `sslsocket_class` for a context."""
        pace = self

        class PacedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                self.settimeout(CHECKPOINT_SECONDS)
                pace.wait_for(super().do_handshake)
                self.settimeout(pace._timeout)

        return PacedSocket

    def response_class(self, host: str) -> type[HTTPResponse]:
        """Return the `response_class` for a connection. Its head and its framing are paced as its body is."""
        pace = self

        class PacedResponse(HTTPResponse):
            def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
                super().__init__(sock, *arguments, **options)
                self.fp = io.BufferedReader(_PacedInput(sock, self.fp, pace, host))

        return PacedResponse

    def wait_for(self, attempt: Callable[[], Result]) -> Result:
        """Repeat a call that times out after a moment, until it succeeds or the server has been silent too long."""
        deadline = time.monotonic() + self._timeout
        while True:
            self._checkpoint()
            raise_if_stopped()
            try:
                return attempt()
            except TimeoutError as error:
                if error.errno or time.monotonic() >= deadline:  # with an errno, the kernel has given up
                    raise

    def _connect(self, connection: socket.socket, address: Any) -> None:
        def outcome() -> int:
            if not poller.poll(CHECKPOINT_SECONDS * 1000):
                raise TimeoutError
            return connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

        poller = select.poll()
        poller.register(connection, select.POLLOUT)
        connection.setblocking(False)
        code = connection.connect_ex(address)
        if code := self.wait_for(outcome) if code == errno.EINPROGRESS else code:
            raise OSError(code, os.strerror(code))
        connection.settimeout(self._timeout)


class _PacedInput(io.RawIOBase):
    """A socket's input. The socket's own `file` refuses to read after a timeout, and only keeps it open."""

    def __init__(self, connection: socket.socket, file: io.BufferedReader, pace: Pace, host: str) -> None:
        self._connection, self._file, self._pace, self._host = connection, file, pace, host
        connection.settimeout(CHECKPOINT_SECONDS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        began = time.monotonic()
        size = self._pace.wait_for(lambda: self._connection.recv_into(buffer))
        self._pace.count(time.monotonic() - began, size, self._host)
        return size

    def close(self) -> None:
        self._file.close()
        super().close()
