"""What the operating system's errors mean to the service."""

from collections.abc import Iterator
from contextlib import contextmanager

from glance_core.errors import GlanceError, StoreFull, StoreUnavailable, is_disk_full


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Turn an `OSError` into `StoreFull` or `StoreUnavailable`, whose message says which action failed."""
    try:
        yield
    except OSError as error:
        kind = StoreFull if is_disk_full(error) else StoreUnavailable
        failure: GlanceError = kind(f"The file store cannot {action}: {error.strerror}.")
        if error.filename:
            failure.add_note(f"Path: {error.filename}")
        raise failure from error
