"""The embedded gunicorn: its options, its settings, and a worker that drains and rolls back at shutdown."""

import os
import re
import select
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker
from oslo_config import cfg

from glance_core import Glance
from glance_core.errors import ConfigError
from glance_plugins.wsgi.http.download_body import sending_files

OPTS = [
    cfg.HostAddressOpt("bind_host", default="0.0.0.0", help="The address to listen on."),
    cfg.PortOpt("bind_port", default=9292, help="The port to listen on."),
    cfg.IntOpt("workers", min=0, help="Server processes. The default is one for each core, up to 8."),
    cfg.IntOpt(
        "threads", default=128, min=1, help="Uploads and downloads that one worker serves at once; further ones wait."
    ),
    cfg.IntOpt(
        "client_socket_timeout",
        default=900,
        min=0,
        help="Seconds that a client may stall a request or a download; 0 means for ever.",
    ),
    cfg.IntOpt(
        "graceful_shutdown_timeout",
        default=3600,
        min=0,
        help="Seconds that running requests and imports get after SIGTERM, before their rollback; 0 is no limit.",
    ),
]

_OTHER_CONNECTIONS = _IDLE_CONNECTIONS = 1000
_TRANSFER = re.compile(r"/images/[^/]+/(file|stage)$")
_HEAD_SECONDS = 30
_NEXT_REQUEST_MILLISECONDS = 5
_ROLLBACK_SECONDS = 15
_FOR_EVER = 20 * 24 * 3600  # about the most that poll() takes


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=4096, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(f"cannot listen on {host} port {port}: {cause}") from None


class Server(BaseApplication):  # type: ignore[misc]
    """Runs gunicorn on a service that is already built.

    It is built before the workers fork, so that they share its memory and its errors come early.
    """

    def __init__(
        self, glance: Glance, app: WSGIApplication, listener: socket.socket, *, workers: int | None = None
    ) -> None:
        self.glance, self._app = glance, app
        self.options = glance.context.options(OPTS)
        self.drain_seconds = min(self.options.graceful_shutdown_timeout or _FOR_EVER, _FOR_EVER)
        self.stall_seconds = min(self.options.client_socket_timeout or _FOR_EVER, _FOR_EVER)
        if self.options.workers is not None:
            workers = self.options.workers
        self._workers = min(os.cpu_count() or 1, 8) if workers is None else max(workers, 1)
        self._descriptor = listener.detach()
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": f"fd://{self._descriptor}",
            "workers": self._workers,
            "worker_class": f"{__name__}.Worker",
            # Threads start on demand. With one for every connection, stalled clients hold up nobody else.
            "threads": self.options.threads + _OTHER_CONNECTIONS,
            "worker_connections": self.options.threads + _OTHER_CONNECTIONS + _IDLE_CONNECTIONS,
            "backlog": 4096,
            "keepalive": 75,
            "graceful_timeout": self.drain_seconds + _ROLLBACK_SECONDS,
            "limit_request_line": 8190,
            "limit_request_field_size": 65535,
            "forwarded_allow_ips": "",  # [oslo_middleware] enable_proxy_headers_parsing decides that
            "control_socket_disable": True,
            "loglevel": "warning",
            "proc_name": "glance-api",
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return sending_files(self._app)


class Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, with timeouts for stalled clients and a limit on transfers.

    At shutdown it ends connections rather than threads, so that every upload is rolled back.
    """

    def init_process(self) -> None:
        self._busy: dict[Any, float] = {}  # connection -> when its request's head is due
        self._deadline = float("inf")
        self._transfer_slots = threading.Semaphore(self.app.options.threads)
        super().init_process()

    def run(self) -> None:
        self.app.glance.keep_recovering()
        try:
            super().run()
        finally:
            self._drop_connections()
            self.tpool.shutdown()
            self._finish_imports()

    def handle(self, connection: Any) -> Any:
        """Serve a connection's requests on this thread, for as long as each follows the last at once."""
        # Stock gthread goes back to the main loop after each request, which makes an image show about 20% slower.
        while True:
            self._busy[connection] = time.monotonic() + min(self.app.stall_seconds, _HEAD_SECONDS)
            try:
                outcome = super().handle(connection)
            finally:
                del self._busy[connection]
            if outcome is False:
                close_graceful(connection.sock)  # it waits for the client, and gunicorn would do so in the main loop
            if outcome is not True or not self.alive or not _next_request_arrives(connection.sock):
                return outcome

    def finish_request(self, connection: Any, outcome: Any) -> None:
        if connection.sock.fileno() < 0:
            self.nr_conns -= 1  # gunicorn would count a closed one twice, and so end a drain too soon
        else:
            super().finish_request(connection, outcome)

    def handle_request(self, request: Any, connection: Any) -> Any:
        self._busy[connection] = float("inf")
        connection.sock.settimeout(self.app.stall_seconds)
        try:
            if _TRANSFER.search(request.path):
                with self._transfer_slots:
                    return super().handle_request(request, connection)
            return super().handle_request(request, connection)
        except TimeoutError:  # the client has stopped reading
            return False

    def notify(self) -> None:
        """Send the heartbeat, and drop overdue connections. The main loop calls this at least once a second."""
        super().notify()
        now = time.monotonic()
        self._drop_connections(if_due_by=now if now < self._deadline else float("inf"))

    def handle_exit(self, *signal: Any) -> None:
        self._deadline = min(self._deadline, time.monotonic() + self.app.drain_seconds)
        super().handle_exit(*signal)

    def handle_quit(self, *signal: Any) -> None:
        self._deadline = 0
        self._drop_connections()
        super().handle_exit(*signal)

    def set_accept_enabled(self, enabled: bool) -> None:
        super().set_accept_enabled(enabled)
        if not self.alive:
            # Refuse new connections during the drain, so that a load balancer turns elsewhere at once.
            for listener in self.sockets:
                listener.close()

    def _finish_imports(self) -> None:
        seconds = min(max(self._deadline - time.monotonic(), 0), self.app.drain_seconds)
        closing = threading.Thread(target=self.app.glance.close, args=[seconds])
        closing.start()
        while closing.is_alive():
            self.notify()  # or the arbiter would take this worker for hung
            closing.join(1)

    def _drop_connections(self, if_due_by: float = float("inf")) -> None:
        """Shut down the busy connections that are due by that time; by default, all of them."""
        for connection, due in list(self._busy.items()):
            if due <= if_due_by:
                with suppress(OSError):
                    connection.sock.shutdown(socket.SHUT_RDWR)


def _next_request_arrives(client: socket.socket) -> bool:
    poller = select.poll()
    poller.register(client, select.POLLIN)
    return bool(poller.poll(_NEXT_REQUEST_MILLISECONDS))
