"""glance-csi-agent: the program of a transfer Pod. It serves the first bytes of one block device over HTTPS.

    GET /data     the image, or `Range: bytes=FIRST-[LAST]` of it
    GET /sha256   an empty line for each second of work, and then the digest of what the device holds
    PUT /data     with --writable: the whole image, synced before the answer

The rest of the device may hold anyone's old data, and is never read.
"""

import argparse
import errno
import hashlib
import hmac
import os
import re
import signal
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

CHUNK = 1 << 20
SYNC_EVERY = 64 << 20  # bounds the Pod's dirty pages, and the wait for the last sync
UNAUTHENTICATED_SECONDS = 10
STALL_SECONDS = 3600  # the service times its own clients out; this is for a service that vanished
LINGER_SECONDS = 2
_RANGE = re.compile(r"bytes=([0-9]{1,20})-([0-9]{0,20})")


class DeviceError(Exception):
    def __init__(self, cause: OSError) -> None:
        super().__init__(cause.strerror)
        # As `glance_core.errors.is_disk_full`; the agent imports the standard library alone.
        self.status = 507 if cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else 500


class Device:
    def __init__(self, path: str, length: int, *, writable: bool) -> None:
        self.length, self.writable = length, writable
        self._descriptor = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
        self.capacity = os.lseek(self._descriptor, 0, os.SEEK_END)  # a device's st_size is 0

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            with self._translating_errors():
                if not (chunk := os.pread(self._descriptor, min(CHUNK, end - start), start)):
                    raise OSError(errno.EIO, "the volume is shorter than the image")
            start += len(chunk)
            yield chunk

    def write(self, chunk: bytes, offset: int) -> None:
        done = 0
        with self._translating_errors():
            while done < len(chunk):
                done += os.pwrite(self._descriptor, chunk[done:], offset + done)

    def sync(self) -> None:
        """Flush to the volume and drop the cached pages, so that a read-back comes from the volume."""
        with self._translating_errors():
            os.fsync(self._descriptor)
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(error) from error


class Agent(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: str, port: int, device: Device, credentials: Path) -> None:
        self.device = device
        self.authorization = b"Bearer " + (credentials / "token").read_bytes().strip()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.minimum_version = ssl.TLSVersion.TLSv1_3
        self.tls.load_cert_chain(credentials / "tls.crt", credentials / "tls.key")
        self._activity, self._requests, self._last_active = threading.Condition(), 0, time.monotonic()
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), Handler)

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        """Make the TLS handshake and serve the request."""
        # This is the connection's own thread, where a slow peer holds up nobody.
        assert isinstance(request, socket.socket)
        request.settimeout(UNAUTHENTICATED_SECONDS)
        request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_NODELAY, 1), (socket.TCP_KEEPIDLE, 60), (socket.TCP_KEEPINTVL, 10)):
            request.setsockopt(socket.IPPROTO_TCP, option, value)
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as connection:
            Handler(connection, client_address, self)

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._activity:
            self._requests += 1
        try:
            yield
        finally:
            with self._activity:
                self._requests, self._last_active = self._requests - 1, time.monotonic()
                self._activity.notify()

    def wait_until_idle(self, seconds: float) -> None:
        with self._activity:
            while (left := self._last_active + seconds - time.monotonic()) > 0 or self._requests:
                self._activity.wait(None if self._requests else left)


class Handler(BaseHTTPRequestHandler):
    """Serves one request on each connection, as in HTTP/1.0."""

    server: Agent

    def do_GET(self) -> None:
        serve = {"GET /data": self._send_data, "GET /sha256": self._send_digest, "PUT /data": self._take_data}
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), self.server.authorization):
            self._refuse(401, "the token is wrong")
        elif (route := f"{self.command} {self.path}") not in serve:
            self._refuse(404, "there is no such request")
        else:
            self.connection.settimeout(STALL_SECONDS)
            with self.server.busy():
                try:
                    serve[route](self.server.device)
                except DeviceError as error:  # after the head of the answer, which now ends early
                    self.log_error("The volume cannot be read: %s", error)

    do_PUT = do_GET

    def _send_data(self, device: Device) -> None:
        start, end, headers = 0, device.length, {}
        if (asked := self.headers.get("Range")) is not None:
            if span := _RANGE.fullmatch(asked):
                start, end = int(span[1]), min(end, int(span[2] or end) + 1)
            if not span or start >= end:
                self._refuse(416, f"that is no range of {device.length} bytes")
                return
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{device.length}"
        if device.capacity < device.length:
            self._refuse(500, "the volume is shorter than the image")
            return
        self._begin(206 if headers else 200, {**headers, "Content-Length": end - start})
        for chunk in device.chunks(start, end):
            self.wfile.write(chunk)

    def _send_digest(self, device: Device) -> None:
        self._begin(200, {})
        digest, last_sign = hashlib.sha256(), time.monotonic()
        for chunk in device.chunks(0, device.length):
            digest.update(chunk)
            if time.monotonic() - last_sign > 1:
                self.wfile.write(b"\n")
                last_sign = time.monotonic()
        self.wfile.write(f"{digest.hexdigest()}\n".encode())

    def _take_data(self, device: Device) -> None:
        if not device.writable:
            self._refuse(405, "the volume is read-only")
        elif self.headers.get("Content-Length") != str(device.length):
            self._refuse(400, f"Content-Length must be {device.length}")
        elif device.capacity < device.length:
            self._refuse(507, f"the volume has only {device.capacity} bytes")
        else:
            try:
                self._copy_to(device)
            except DeviceError as error:
                self._refuse(error.status, str(error))
            else:
                self._begin(204, {})

    def _copy_to(self, device: Device) -> None:
        for offset in range(0, device.length, CHUNK):
            size = min(CHUNK, device.length - offset)
            if len(chunk := self.rfile.read(size)) < size:
                raise ConnectionAbortedError
            device.write(chunk, offset)
            if (offset + size) % SYNC_EVERY == 0:
                device.sync()
        device.sync()

    def _begin(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _refuse(self, status: int, why: str) -> None:
        self._begin(status, {"Content-Type": "text/plain", "Content-Length": len(why.encode())})
        self.wfile.write(why.encode())
        # To close with a body unread resets the connection, which can overtake the answer.
        self.connection.settimeout(LINGER_SECONDS)
        deadline = time.monotonic() + LINGER_SECONDS
        while self.command == "PUT" and time.monotonic() < deadline and self.connection.recv(CHUNK):
            pass


def main() -> None:
    parser = argparse.ArgumentParser(prog="glance-csi-agent", description="Serve an image on a block device.")
    parser.add_argument("--device", required=True)
    parser.add_argument("--length", required=True, type=int, help="of the image, in bytes")
    parser.add_argument("--writable", action="store_true")
    parser.add_argument("--address", required=True)
    parser.add_argument("--port", required=True, type=int)
    parser.add_argument("--credentials", required=True, type=Path, help="a folder with tls.crt, tls.key and token")
    parser.add_argument("--idle-seconds", required=True, type=float, help="exit after this long with no request")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # as process 1, it would otherwise ignore the signal
    try:
        device = Device(options.device, options.length, writable=options.writable)
        agent = Agent(options.address, options.port, device, options.credentials)
    except OSError as error:
        sys.exit(f"glance-csi-agent cannot start: {error}")
    threading.Thread(target=agent.serve_forever, args=[60], daemon=True).start()
    agent.wait_until_idle(options.idle_seconds)
