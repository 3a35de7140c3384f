"""One process of glance-api: it holds only as many connections as fit, and drains and rolls back at shutdown."""

import errno
import os
import select
import selectors
import signal
import socket
import ssl
import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import Any
from wsgiref.types import WSGIApplication

from gunicorn.http.message import Request
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import _DEFER, TConn, ThreadWorker

from glance_core import get_logger
from glance_plugins.wsgi.http.hang_up import shut_down
from glance_plugins.wsgi.server.capacity import connections_that_fit
from glance_plugins.wsgi.server.documents import Documents
from glance_plugins.wsgi.server.threads import Threads
from glance_plugins.wsgi.server.tls import refuse_plain_client

LOG = get_logger(__name__)

RETIRE = signal.SIGUSR2  # as SIGTERM, but with no limit on the time
FOR_EVER = 20 * 24 * 3600  # about the most that poll() takes

_HEAD_BYTES = 96 << 10
_HEAD_SECONDS = 30
_HURRIED_HEAD_SECONDS = 5  # while the worker is full or drains
_DOCUMENT_SECONDS_WHEN_FULL = 5
_IDLE_SECONDS_WHEN_FULL = _SHORTAGE_SECONDS = 1
_CHECK_SECONDS = 0.2
_BUSY_PER_ACCEPT = 8
_NEXT_REQUEST_MILLISECONDS = 5
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class _Request(Request):  # type: ignore[misc]
    """A request whose head is limited as a whole. gunicorn would hold 100 headers of the largest size for anyone."""

    def parse(self, unreader: Any) -> Any:
        self.max_buffer_headers = _HEAD_BYTES
        return super().parse(unreader)


class _Connection(TConn):  # type: ignore[misc]
    sock: socket.socket
    tls: ssl.SSLContext | None = None

    def init(self) -> None:
        if self.tls and not self.initialized:
            self._shake_hands(self.tls)
        super().init()
        self.parser.mesg_class = _Request

    def _shake_hands(self, tls: ssl.SSLContext) -> None:
        """Begin TLS, on the connection's own thread. It counts as part of the first request's head."""
        try:
            if refuse_plain_client(self.sock):
                raise StopIteration  # gunicorn closes the connection
            self.sock = wrapped = tls.wrap_socket(self.sock, server_side=True, do_handshake_on_connect=False)
            wrapped.do_handshake()
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):  # and not a port's probe
                LOG.info("The TLS handshake with %s failed: %s", self.client[0], error.reason)
            raise StopIteration from None


class Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, with timeouts for stalled clients, which are short while it is full.

    At shutdown it ends connections rather than threads, so that every upload is rolled back.
    """

    def init_process(self) -> None:
        self._busy: dict[Any, float] = {}  # connection -> since when it has been sending a request's head
        self._deadline = float("inf")
        self._next_check = self._short_until = 0.0
        self._documents = Documents()
        super().init_process()

    def init_signals(self) -> None:
        super().init_signals()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it is for the master, but may be sent to all by name
        signal.signal(RETIRE, self._retire)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self.wsgi: WSGIApplication = self._documents.watching(self.wsgi)

    def run(self) -> None:
        self.app.service.glance.keep_recovering()
        try:
            super().run()
        finally:
            self._drop_connections()
            self.tpool.shutdown()
            self._finish_imports()

    def get_thread_pool(self) -> Threads:
        return Threads(self.cfg.threads)

    def accept(self, listener: Any) -> None:
        """Take new connections. The busier the worker, the more at a time, for the main loop then seldom runs."""
        address = listener.getsockname()
        for _ in range(min(1 + len(self._busy) // _BUSY_PER_ACCEPT, self.worker_connections - self.nr_conns)):
            try:
                client, peer = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                if error.errno not in _SHORTAGES:
                    raise
                LOG.warning("New connections have to wait for a moment: %s", error.strerror)
                self._short_until = time.monotonic() + _SHORTAGE_SECONDS
                return
            self.nr_conns += 1
            connection = _Connection(self.cfg, client, peer, address)
            connection.tls = self.app.service.tls
            self.enqueue_req(connection)

    def handle(self, connection: Any) -> Any:
        """Serve a connection's requests on this thread, for as long as each follows the last at once."""
        if not (connection.initialized or _has_input(connection.sock, _NEXT_REQUEST_MILLISECONDS)):
            return _DEFER  # to the main loop; stock gthread would first spend a descriptor on waiting for seconds
        connection.data_ready = True
        # Stock gthread goes back to the main loop after each request, which makes an image show about 20% slower.
        while True:
            self._busy[connection] = time.monotonic()
            try:
                outcome = super().handle(connection)
            finally:
                del self._busy[connection]
            if outcome is False:
                close_graceful(connection.sock)  # it waits for the client, and gunicorn would do so in the main loop
            if outcome is not True or not self.alive or not _has_input(connection.sock, _NEXT_REQUEST_MILLISECONDS):
                return outcome

    def finish_request(self, connection: Any, outcome: Any) -> None:
        if connection.sock.fileno() < 0:
            self.nr_conns -= 1  # gunicorn would count a closed one twice, and so end a drain too soon
        elif not (self.alive or connection.initialized or outcome.exception()) and outcome.result() is _DEFER:
            # Its first request is still to come, and gunicorn would hang up.
            connection.set_timeout()
            self.pending_conns.append(connection)
            readable = partial(self.on_pending_socket_readable, connection)
            self.poller.register(connection.sock, selectors.EVENT_READ, readable)
        else:
            super().finish_request(connection, outcome)

    def handle_request(self, request: Any, connection: Any) -> Any:
        self._busy[connection] = float("inf")
        connection.sock.settimeout(self.app.stall_seconds)
        if connection.tls:
            request.scheme = "https"
        try:
            return super().handle_request(request, connection)
        except (TimeoutError, ssl.SSLError):  # the client has stopped reading, or has gone
            return False
        finally:
            self._documents.forget(connection.sock)

    def notify(self) -> None:
        """Send the heartbeat, and drop overdue connections. The main loop calls this at least once a second."""
        super().notify()
        now = time.monotonic()
        self.worker_connections = 0 if now < self._short_until else connections_that_fit(self.cfg.worker_connections)
        if now < self._next_check:
            return
        self._next_check = now + _CHECK_SECONDS
        is_full = self.nr_conns >= self.worker_connections or len(self._busy) >= self.cfg.threads
        head_seconds = min(self.app.stall_seconds, _HURRIED_HEAD_SECONDS if is_full else _HEAD_SECONDS)
        self._drop_connections(silent_since=now - head_seconds if now < self._deadline else float("inf"))
        if is_full:
            self._close_idle(now - _IDLE_SECONDS_WHEN_FULL, [*self.keepalived_conns, *self.pending_conns])
            for client in self._documents.begun_by(now - _DOCUMENT_SECONDS_WHEN_FULL):
                shut_down(client)
        elif not self.alive:
            self._close_idle(now - _HURRIED_HEAD_SECONDS, self.pending_conns)

    def handle_exit(self, *details: Any) -> None:
        self._deadline = min(self._deadline, time.monotonic() + self.app.drain_seconds)
        super().handle_exit(*details)

    def handle_quit(self, *details: Any) -> None:
        self._deadline = 0
        self._drop_connections()
        super().handle_exit(*details)

    def set_accept_enabled(self, enabled: bool) -> None:
        super().set_accept_enabled(enabled)
        if not self.alive:
            # Refuse new connections during the drain, so that a load balancer turns elsewhere at once.
            for listener in self.sockets:
                listener.close()

    def _retire(self, *details: Any) -> None:
        signal.signal(RETIRE, signal.SIG_IGN)
        self.cfg.set("graceful_timeout", FOR_EVER)  # a later SIGTERM sets the deadline
        super().handle_exit(*details)

    def _finish_imports(self) -> None:
        """Close the service once its imports have ended. At the deadline, which a signal may move, stop them."""
        waiting = threading.Thread(target=self.app.service.glance.close)
        stopping = threading.Thread(target=self.app.service.glance.close, args=[0])
        waiting.start()
        while waiting.is_alive():
            if self.ppid != os.getppid():  # with the master gone, no signal will come
                self.handle_exit(signal.SIGTERM, None)
            if time.monotonic() >= self._deadline and not stopping.ident:
                stopping.start()
            self.notify()  # or the arbiter would take this worker for hung
            waiting.join(_CHECK_SECONDS)

    def _close_idle(self, since: float, connections: Iterable[Any]) -> None:
        """Close those of the connections that have been idle since that time."""
        for connection in connections:
            if connection.timeout - self.cfg.keepalive <= since:
                connection.timeout = 0  # the main loop closes it

    def _drop_connections(self, silent_since: float = float("inf")) -> None:
        """Shut down the connections that began a request's head by that time; by default, all that are busy."""
        for connection, began in list(self._busy.items()):
            if began <= silent_since:
                shut_down(connection.sock)


def _has_input(client: socket.socket, milliseconds: int) -> bool:
    if isinstance(client, ssl.SSLSocket) and client.pending():  # decrypted already, so the kernel knows nothing of it
        return True
    poller = select.poll()
    poller.register(client, select.POLLIN)
    return bool(poller.poll(milliseconds))
