"""What glance-api serves between one reload and the next."""

import os
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from wsgiref.types import WSGIApplication

from glance_core import Glance
from glance_core.errors import ConfigError

Address = tuple[str, int]


@dataclass(frozen=True)
class Service:
    """It is built before the workers fork, so that they share its memory and its errors come early."""

    glance: Glance
    app: WSGIApplication
    address: Address  # as it was asked for
    listener: socket.socket | None  # None if the service before it listens there already
    tls: ssl.SSLContext | None = None
    default_workers: int | None = None


Load = Callable[[Service | None], Service]  # reads the config; it is given the service that is running


def listen(address: Address, running: Service | None) -> socket.socket | None:
    """Return a new listener, or None if the running service has this one."""
    if running and running.address == address:
        return None
    host, port = address
    try:
        family, *_, found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(found, family=family, backlog=4096, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(f"cannot listen on {host} port {port}: {cause}") from None
