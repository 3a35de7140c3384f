"""Bounding the memory that one project's JSON bodies take at once."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from wsgiref.types import WSGIEnvironment

from glance_core.errors import Overloaded

UNCOUNTED_BYTES = 16 << 10  # of each body, so that an ordinary one is never refused
BYTES_PER_PROJECT = 32 << 20

_KEY = "glance.json_room"


class JsonRoom:
    """The bytes of the large bodies that this process's handlers are reading or acting on, by project."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken: Counter[str | None] = Counter()

    @contextmanager
    def offered_to(self, environ: WSGIEnvironment, project: str | None) -> Iterator[None]:
        """Have `take_room` count for this project, until the block ends."""
        sizes: list[int] = []

        def take(size: int) -> None:
            with self._lock:
                if self._taken[project] + size > BYTES_PER_PROJECT:
                    raise Overloaded("The server is busy with too many large requests of this project.")
                self._taken[project] += size
                sizes.append(size)

        environ[_KEY] = take
        try:
            yield
        finally:
            environ.pop(_KEY, None)
            if sizes:
                with self._lock:
                    self._taken -= Counter({project: sum(sizes)})


def take_room(environ: WSGIEnvironment, size: int) -> None:
    """Count so many more bytes of the request's body, or raise `Overloaded`. Outside a handler this does nothing."""
    if take := environ.get(_KEY):
        take(size)
