"""What a server does between requests: it looks for work to recover, and shows that it is alive."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from glance_core.errors import GlanceError
from glance_core.model.lease import Lease
from glance_core.recovery import Recovery
from glance_core.runtime.assembly import Parts

LOG = logging.getLogger(__name__)
LONGEST_PAUSE = 5


def watch_leases(parts: Parts, recovery: Callable[[], Recovery], closed: threading.Event) -> None:
    """A lease must be seen expired twice running: when the database returns, live workers renew in between."""
    seconds = parts.leases.seconds
    suspects: set[Lease] = set()
    next_sweep = 0.0
    while not closed.wait(min(seconds / 4, LONGEST_PAUSE)):
        try:
            began = time.monotonic()
            expired = set(parts.repository.leases.expired())
            was_prompt = time.monotonic() - began < seconds / 4
            due, suspects = expired & suspects if was_prompt else set(), expired
            recovery().recover(due)
            if time.monotonic() >= next_sweep:
                recovery().sweep_staging()
                next_sweep = time.monotonic() + seconds
        except Exception as error:
            suspects = set()
            LOG.warning("Recovery has to wait: %s", error, exc_info=not isinstance(error, GlanceError))


def show_presence(parts: Parts, closed: threading.Event) -> None:
    """Keep this process's release on record, so that no upgrade drops what it needs."""
    servers, seconds, server_id = parts.repository.servers, parts.leases.seconds, uuid.uuid4().hex
    while True:
        try:
            servers.announce(server_id, seconds)
        except GlanceError as error:
            LOG.warning("This server's release is not on record: %s", error)
        if closed.wait(seconds / 4):
            break
    with suppress(GlanceError):  # then the record lapses
        servers.withdraw(server_id)
