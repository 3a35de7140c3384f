"""What the operating system's errors mean to the service."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from glance_core.errors import GlanceError, StoreFull, StoreUnavailable


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = StoreFull if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else StoreUnavailable
        failure: GlanceError = kind(f"The file store cannot {action}: {error.strerror}.")
        if error.filename:
            failure.add_note(f"Path: {error.filename}")
        raise failure from error
