"""More memory for an upload or an import that has begun, once it finds out that it needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from glance_core.runtime.turns import Checkpoint, Turn, Turns


class _Reservation:
    def __init__(self, turns: Turns, turn: Turn, checkpoint: Checkpoint) -> None:
        self._turns, self._turn, self._checkpoint = turns, turn, checkpoint
        self._needs: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._granted = 0

    def add(self, size: int, user: object) -> None:
        self._needs[user] = size
        if (needed := sum(self._needs.values())) > self._granted:
            self._turns.wait_to_grow(self._turn, needed - self._granted, needed, self._checkpoint)
            self._granted = needed


_current: ContextVar[_Reservation | None] = ContextVar("reservation", default=None)


def reserve_memory(size: int, user: object) -> None:
    """Wait until the upload or import of this thread may spend `size` bytes on the object `user`, while that lives.

    Raise `LimitExceeded` if it never may. Outside such work this does nothing; a thread that the work starts must run
    in a copy of its `contextvars`.
    """
    if reservation := _current.get():
        reservation.add(size, user)


@contextmanager
def reserving_for(turns: Turns, turn: Turn, checkpoint: Checkpoint) -> Iterator[None]:
    token = _current.set(_Reservation(turns, turn, checkpoint))
    try:
        yield
    finally:
        _current.reset(token)
