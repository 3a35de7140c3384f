"""The queue in which one process's transactions wait, without a connection, until they can run."""

import math
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

URGENT = object()  # the party that goes before all others, and for which a connection is kept


@dataclass(eq=False, slots=True)
class Turn:
    """One transaction, which `party` wants run and which locks `rows`. It must end by `deadline`."""

    party: Hashable
    rows: frozenset[Hashable]
    deadline: float = math.inf
    is_running: bool = False
    bell: threading.Lock = field(default_factory=threading.Lock)


class Turns:
    """Lets `capacity` transactions run, a quarter of them for one party, and never two that lock the same row.

    Parties take turns. A transaction has `patience` seconds, which begin anew whenever the queue before it moves. So
    a long queue is served to its end, and one that is stuck fails as a whole.
    """

    def __init__(self, capacity: int, *, patience: float, longest_wait: float) -> None:
        self._capacity, self._share = capacity, max(capacity // 4, 1)
        self._patience, self._longest_wait = patience, longest_wait
        self._lock = threading.Lock()
        self._running: dict[Hashable, int] = {}
        self._locked_rows: set[Hashable] = set()
        self._waiting: dict[Hashable, list[Turn]] = {}  # the party that was served longest ago is first

    def wait_for(self, turn: Turn) -> bool:
        """Wait until the transaction may run, or return False once its time is up. Either way, call `end`."""
        now = time.monotonic()
        turn.deadline, give_up_at = now + self._patience, now + self._longest_wait
        with self._lock:
            if not self._waiting and self._has_room(turn.party) and turn.rows.isdisjoint(self._locked_rows):
                self._start(turn)
                return True
            turn.bell.acquire()
            self._waiting.setdefault(turn.party, []).append(turn)
            self._start_next()
        while (left := min(turn.deadline, give_up_at) - time.monotonic()) > 0:
            if turn.bell.acquire(timeout=min(left, threading.TIMEOUT_MAX)):
                return time.monotonic() < turn.deadline
        return False

    def end(self, turn: Turn, *, was_answered: bool) -> None:
        with self._lock:
            if turn.is_running:
                self._locked_rows -= turn.rows
                self._running[turn.party] -= 1
                if not self._running[turn.party]:
                    del self._running[turn.party]
            elif turn in self._waiting.get(turn.party, ()):
                self._leave_queue(turn)
            if self._waiting:
                if was_answered:
                    self._renew_patience()
                self._start_next()

    def _renew_patience(self) -> None:
        """Give more time to all but those that wait for a row which is still locked."""
        deadline = time.monotonic() + self._patience
        for queue in self._waiting.values():
            for turn in queue:
                if turn.rows.isdisjoint(self._locked_rows):
                    turn.deadline = deadline

    def _start_next(self) -> None:
        while turn := self._next():
            self._leave_queue(turn)
            if turn.party in self._waiting:
                self._waiting[turn.party] = self._waiting.pop(turn.party)
            self._start(turn)
            turn.bell.release()

    def _next(self) -> Turn | None:
        for party in filter(self._has_room, sorted(self._waiting, key=lambda each: each is not URGENT)):
            taken = set(self._locked_rows)
            for turn in self._waiting[party]:
                if turn.rows.isdisjoint(taken):
                    return turn
                taken |= turn.rows  # or one that needs two rows might never find both free
        return None

    def _has_room(self, party: Hashable) -> bool:
        capacity = self._capacity if party is URGENT else max(self._capacity - 1, 1)
        return self._running.get(party, 0) < self._share and sum(self._running.values()) < capacity

    def _start(self, turn: Turn) -> None:
        turn.is_running = True
        self._locked_rows |= turn.rows
        self._running[turn.party] = self._running.get(turn.party, 0) + 1

    def _leave_queue(self, turn: Turn) -> None:
        self._waiting[turn.party].remove(turn)
        if not self._waiting[turn.party]:
            del self._waiting[turn.party]
