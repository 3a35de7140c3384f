"""A bounded queue between the requests and the broker, so that no request waits for it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager

from glance_core import PerProcess, get_logger
from glance_plugins.notifications.payloads import Notification

LOG = get_logger(__name__)
RECONNECT_SECONDS = 1

Send = Callable[[Notification], None]
Connect = Callable[[], AbstractContextManager[Send]]


class Outbox:
    """Queues notifications and sends them in the background.

    Each process gets its own queue and thread on first use. `on_drop` is told how many notifications were lost.
    """

    def __init__(self, connect: Connect, capacity: int, flush_seconds: float, on_drop: Callable[[int], None]) -> None:
        self._flush_seconds = flush_seconds
        self._sender = PerProcess(lambda: _Sender(connect, capacity, on_drop))

    def put(self, notification: Notification) -> None:
        self._sender.get().put(notification)

    def close(self) -> None:
        self._sender.get().close(self._flush_seconds)  # not popped, or a late `put` would start another


class _Sender:
    def __init__(self, connect: Connect, capacity: int, on_drop: Callable[[int], None]) -> None:
        self._connect, self._capacity, self._on_drop = connect, capacity, on_drop
        self._waiting: deque[Notification] = deque()  # the first stays until it has been sent
        self._changed = threading.Condition()
        self._closed = False
        # A daemon, because oslo.messaging waits for a broker for ever and cannot be interrupted.
        self._thread = threading.Thread(target=self._run, name="notifications", daemon=True)

    def put(self, notification: Notification) -> None:
        with self._changed:
            if not self._closed and len(self._waiting) < self._capacity:
                self._waiting.append(notification)
                self._changed.notify()
                if self._thread.ident is None:
                    self._thread.start()
                return
        cause = "the service is stopping" if self._closed else f"{self._capacity} already wait for the broker"
        LOG.warning("Dropped the notification %s: %s.", notification.event_type, cause)
        self._on_drop(1)

    def close(self, seconds: float) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(seconds)
        with self._changed:
            if self._waiting:
                LOG.warning("Dropped %d notifications: the broker did not take them in time.", len(self._waiting))
                self._on_drop(len(self._waiting))
            self._waiting.clear()

    def _run(self) -> None:
        while self._next():
            try:
                with self._connect() as send:
                    while notification := self._next():
                        send(notification)
                        self._remove_first()
            except Exception:
                LOG.exception("Dropped a notification that could not be sent.")
                self._on_drop(1)
                self._remove_first()
                time.sleep(RECONNECT_SECONDS)

    def _next(self) -> Notification | None:
        """Wait for a notification and return it. Return None once the sender is closed and has nothing left."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return self._waiting[0] if self._waiting else None

    def _remove_first(self) -> None:
        with self._changed:
            if self._waiting:
                self._waiting.popleft()
