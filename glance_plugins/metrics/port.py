"""The metrics' port. Every worker answers on it, with threads that the API's requests cannot use up."""

import socket
import socketserver
import sys
import threading
import time
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from glance_core import PerProcess, get_logger
from glance_plugins.metrics.collector import Collector

LOG = get_logger(__name__)

_CONNECTIONS = 16  # at once, in each process
_STALL_SECONDS = 10


class Port:
    """Listens from the start, so that a port that is taken stops start-up. It answers once a process calls `serve`."""

    def __init__(self, host: str, port: int, collector: Collector) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # Shared, since a WSGI server may load the application once in each worker.
        self._listener = socket.create_server(address, family=family, reuse_port=True, dualstack_ipv6=host == "::")
        self._listener.setblocking(False)  # several workers wake for one connection
        registry = CollectorRegistry()
        registry.register(collector)
        self._server = PerProcess(lambda: _Server(self._listener, _Handler.factory(registry)))

    def serve(self) -> None:
        self._server.get()

    def close(self) -> None:
        if server := self._server.pop():
            server.shutdown()
        self._listener.close()


class _Handler(MetricsHandler):
    timeout = _STALL_SECONDS

    def do_GET(self) -> None:
        if self.path.partition("?")[0] == "/metrics":
            super().do_GET()
        else:
            self.send_error(404, explain="The metrics are at /metrics")


class _Server(socketserver.ThreadingMixIn, socketserver.BaseServer):
    """Serves a socket that is already listening, on a thread of its own."""

    daemon_threads = True

    def __init__(self, listener: socket.socket, handler: Any) -> None:
        super().__init__(listener.getsockname(), handler)
        self.socket, self._free = listener, threading.Semaphore(_CONNECTIONS)
        threading.Thread(target=self.serve_forever, name="metrics", daemon=True).start()

    def fileno(self) -> int:
        return self.socket.fileno()

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            connection, address = self.socket.accept()
        except OSError as error:
            if not isinstance(error, BlockingIOError):
                time.sleep(0.1)  # out of descriptors: the connection stays in the queue, and would wake us at once
            raise
        if not self._free.acquire(blocking=False):
            connection.close()
            raise ConnectionAbortedError
        return connection, address

    def close_request(self, request: Any) -> None:
        request.close()
        self._free.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            LOG.exception("A scrape failed")
