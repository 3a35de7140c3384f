"""The embedded gunicorn: its settings."""

import os
import socket
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication

from glance_core import Budget, Glance
from glance_core.errors import ConfigError
from glance_plugins.wsgi.http.download_body import sending_files
from glance_plugins.wsgi.server import capacity
from glance_plugins.wsgi.server.options import OPTS
from glance_plugins.wsgi.server.worker import Worker

_OTHER_CONNECTIONS = _IDLE_CONNECTIONS = 1000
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
        budget = glance.context.shared(Budget)
        self._workers = capacity.default_workers(budget.memory_limit) if workers is None else max(workers, 1)
        budget.divide(self._workers)
        self._threads = budget.requests + _OTHER_CONNECTIONS
        self._descriptor = listener.detach()
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": f"fd://{self._descriptor}",
            "workers": self._workers,
            "worker_class": f"{Worker.__module__}.Worker",
            # Threads start on demand. With one for every connection, stalled clients hold up nobody else.
            "threads": self._threads,
            "worker_connections": self._threads + _IDLE_CONNECTIONS,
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
