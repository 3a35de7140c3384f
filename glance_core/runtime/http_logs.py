"""Keeping users' URLs out of the log: urllib3 quotes them whole, with any signature in the query."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_heard = ContextVar("urllib3_is_heard", default=True)


def _passes(record: logging.LogRecord) -> bool:
    return _is_heard.get()


@contextmanager
def urllib3_silenced() -> Iterator[None]:
    """For this thread only, so that the other clients in the process log as usual."""
    for name in ("urllib3.connection", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_passes)
    token = _is_heard.set(False)
    try:
        yield
    finally:
        _is_heard.reset(token)
