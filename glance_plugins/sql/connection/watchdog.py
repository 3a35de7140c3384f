"""Cutting the connection of a transaction that has passed its deadline.

A frozen server's kernel still acknowledges every packet, so neither keepalives nor the server's own timeouts notice
it, and libpq has no timeout for reading. Shutting the socket down wakes the driver with an ordinary lost connection.
"""

import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Dialect, Engine, event, exc

from glance_core import PerProcess
from glance_core.errors import Unavailable

_TICK_SECONDS = 0.25
_IDLE_SECONDS = 10  # after which the thread ends


class Watchdog:
    """Holds a thread's use of a server's engine to a deadline: connecting, the pool's ping, statements and commit."""

    def __init__(self, engine: Engine, seconds: float) -> None:
        self._seconds, self._thread = seconds, threading.local()
        self._sockets = PerProcess(_Sockets)
        # The pool pings a connection before it tells any listener that it was checked out.
        self._ping = engine.dialect.do_ping
        engine.dialect.do_ping = self._watch_and_ping  # type: ignore[method-assign,assignment]
        event.listen(engine, "do_connect", self._connect_and_watch)
        event.listen(engine, "checkin", self._unwatch)  # before another thread has it

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        self._thread.deadline, self._thread.watched = deadline, {}
        try:
            yield
        finally:
            self._thread.deadline = None
            for connection in list(self._thread.watched):
                self._unwatch(connection)

    def close(self) -> None:
        """Stop the thread, unless it is needed. It starts again on demand."""
        self._sockets.get().rest()

    def _watch_and_ping(self, connection: Any) -> bool:
        self._watch(connection)
        return self._ping(connection)

    def _connect_and_watch(self, dialect: Dialect, _: object, arguments: list[Any], given: dict[str, Any]) -> Any:
        if (deadline := getattr(self._thread, "deadline", None)) is None:
            return None
        if (left := deadline - time.monotonic()) <= 0:
            raise exc.TimeoutError("no time is left to connect")
        # There is no socket to watch yet, so the driver has to keep the time.
        of_the_url = int(given.get("connect_timeout", 0)) or math.inf
        limits = {"connect_timeout": min(math.ceil(left), of_the_url)}
        if dialect.driver == "pymysql":
            limits["read_timeout"] = left
        elif dialect.driver == "mysqldb":  # it does not show its socket
            limits |= dict.fromkeys(("read_timeout", "write_timeout"), math.ceil(self._seconds))
        connection: Any = dialect.connect(*arguments, **given | limits)
        if dialect.driver == "pymysql":
            connection._read_timeout = given.get("read_timeout")
        self._watch(connection)
        return connection

    def _watch(self, connection: Any) -> None:
        if (deadline := getattr(self._thread, "deadline", None)) is None:
            return
        self._unwatch(connection)
        if fileno := getattr(getattr(connection, "_sock", connection), "fileno", None):  # `_sock` is PyMySQL's
            try:
                self._thread.watched[connection] = self._sockets.get().add(fileno(), deadline)
            except OSError as error:
                raise Unavailable(f"The database cannot be used: {error.strerror}.") from None

    def _unwatch(self, connection: Any, _: object = None) -> None:
        if (descriptor := getattr(self._thread, "watched", {}).pop(connection, None)) is not None:
            self._sockets.get().remove(descriptor)


class _Sockets:
    """The sockets that this process is using, and the thread that shuts down those that are overdue."""

    def __init__(self) -> None:
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._watched: dict[int, float] = {}
        self._cutter: threading.Thread | None = None
        self._rest_at = 0.0

    def add(self, descriptor: int, deadline: float) -> int:
        """Watch a socket, and return the descriptor to `remove`."""
        own = os.dup(descriptor)  # the driver may close its own, whose number could then be a client's
        with self._lock:
            self._watched[own] = deadline
            self._rest_at = time.monotonic() + _IDLE_SECONDS
            if self._cutter is None:
                cutter = threading.Thread(target=self._cut_overdue, name="database-deadline", daemon=True)
                with suppress(RuntimeError):  # the interpreter is exiting
                    cutter.start()
                    self._cutter = cutter
        return own

    def remove(self, descriptor: int) -> None:
        with self._lock:
            del self._watched[descriptor]
        os.close(descriptor)

    def rest(self) -> None:
        with self._lock:
            cutter, self._rest_at = None if self._watched else self._cutter, 0.0
        if cutter:
            self._wake.set()
            cutter.join(_TICK_SECONDS)

    def _cut_overdue(self) -> None:
        while True:
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()
            with self._lock:
                now = time.monotonic()
                if not self._watched and now >= self._rest_at:
                    self._cutter = None
                    return
                for descriptor, deadline in self._watched.items():
                    if now >= deadline:
                        _shut_down(descriptor)


def _shut_down(descriptor: int) -> None:
    with suppress(OSError):
        borrowed = socket.socket(fileno=descriptor)
        try:
            borrowed.shutdown(socket.SHUT_RDWR)
        finally:
            borrowed.detach()
