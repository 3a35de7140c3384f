"""An HTTP client that costs far less than the fastest server, and the checks on its answers."""

import io
import json
import socket
import time
from pathlib import Path
from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
JSON = {"Content-Type": "application/json"}


class WrongAnswer(Exception):
    pass


def expect(what, got, wanted):
    if got != wanted:
        raise WrongAnswer(f"{what}: got {got!r:.300}, wanted {wanted!r:.300}")


def expect_fields(got, wanted):
    for name, value in wanted.items():
        found = got.get(name, "<absent>")
        expect(f"{name} of image {got.get('id')}", sorted(found) if name == "tags" else found, value)


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def json(self, status=200):
        expect(f"status of {self.body[:200]!r}", self.status, status)
        return json.loads(self.body) if self.body else None


class Connection:
    """An HTTP connection that is kept alive between calls."""

    def __init__(self, port):
        self.port, self._last_used, self._socket = port, 0.0, None

    def close(self):
        if self._socket:
            self._stream.close()
            self._socket.close()
            self._socket = None

    def call(self, method, path, headers, body=None, drain=None):
        """Send JSON or a file. `drain` takes the socket, the bytes already read and the length."""
        if time.monotonic() - self._last_used > 1:  # the server may have dropped an idle connection
            self.close()
        if self._socket is None:
            self._socket = socket.create_connection(("127.0.0.1", self.port), timeout=300)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._stream = io.BufferedReader(self._socket.makefile("rb", 0), 64 * KIB)
        self._send(method, path, headers, body)
        reply = self._receive(drain)
        if reply.headers.get("connection", "").lower() == "close":
            self.close()
        self._last_used = time.monotonic()
        return reply

    def clocked(self, *arguments):
        """Return the seconds that a call took, and its reply."""
        start = time.perf_counter()
        reply = self.call(*arguments)
        return time.perf_counter() - start, reply

    def _send(self, method, path, headers, body):
        inline = b"" if body is None or isinstance(body, Path) else json.dumps(body).encode()
        if body is not None and "Transfer-Encoding" not in headers:
            headers = {**headers, "Content-Length": body.stat().st_size if isinstance(body, Path) else len(inline)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._socket.sendall(f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n".encode() + inline)
        if isinstance(body, Path):
            with body.open("rb") as file:
                self._socket.sendfile(file)

    def _receive(self, drain):
        if not (first := self._stream.readline()):
            raise WrongAnswer("the connection closed with no answer")
        status, fields = int(first.split()[1]), {}
        while line := self._stream.readline().strip():
            name, _, value = line.decode().partition(":")
            fields[name.lower()] = value.strip()
        content, length = b"", int(fields.get("content-length", 0))
        if drain and status == 200 and length:
            drain(self._socket, self._stream.read1(length), length)
        elif fields.get("transfer-encoding") == "chunked":
            while size := int(self._stream.readline(), 16):
                content += self._stream.read(size + 2)[:-2]
            self._stream.readline()
        else:
            content = self._stream.read(length)
        return Reply(status, fields, content)
