"""Letting a task be stopped while code that knows nothing of it, such as a store, waits for a remote server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


@contextmanager
def stopped_by(checkpoint: Callable[[], None]) -> Iterator[None]:
    token = _checkpoint.set(checkpoint)
    try:
        yield
    finally:
        _checkpoint.reset(token)


def raise_if_stopped() -> None:
    """Call the checkpoint of the task that this thread runs, if it runs one."""
    _checkpoint.get()()
