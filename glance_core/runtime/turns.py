"""Sharing one process's slots and memory between projects: whose transfer or import runs next.

Each project has a line for its uploads, one for its downloads and one for its imports. A project may hold three times
as much as it leaves free. So one project alone gets three quarters, and each further one finds something left.
"""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from glance_core.errors import LimitExceeded, Overloaded

Kind = Literal["upload", "download", "import"]
Line = tuple[str | None, Kind]
Checkpoint = Callable[[], None]

HELD_PER_FREE = 3
CHECKPOINT_SECONDS = 0.5
HEADWAY_BYTES = 32 << 20  # more than the queues of a socket that nobody reads


@dataclass(frozen=True, kw_only=True)
class Room:
    """What one process has. Uploads and downloads share `transfers`, and `waiting` of them may wait."""

    memory: int
    transfers: int
    imports: int
    waiting: int
    wait_seconds: float


@dataclass(eq=False)
class Turn:
    """One claim to a slot and to some memory. `on_start` is called once it is granted, on any thread."""

    project: str | None
    kind: Kind
    memory: int
    on_start: Callable[[], object]
    asked_at: float = field(default_factory=time.monotonic)
    has_waited: bool = False
    uncounted_bytes: int = 0

    @property
    def line(self) -> Line:
        return self.project, self.kind

    @property
    def is_import(self) -> bool:
        return self.kind == "import"


class Turns:
    """The running and the waiting turns of one process. `on_wait` hears each that begins or ceases to wait."""

    def __init__(self, room: Room, on_wait: Callable[[Kind, int], None]) -> None:
        self._room, self._on_wait, self._lock = room, on_wait, threading.Lock()
        self._running: set[Turn] = set()
        self._lines: dict[Line, deque[Turn]] = {}
        self._moved_at: dict[Line, float] = {}
        self._headway_at: dict[Line, float] = {}
        self._loans: list[int] = []
        self._overdrafts: dict[Turn, int] = {}  # the oldest is first

    def ask(self, turn: Turn) -> None:
        """Put a turn at the end of its line. Raise `Overloaded` if a transfer finds no room even to wait."""
        turn.memory = min(turn.memory, self._room.memory // 2)  # or it would never run
        with self._lock:
            self._lines.setdefault(turn.line, deque()).append(turn)
            started = self._start_what_fits()
            is_refused = turn not in started and not self._may_wait(turn)
            if is_refused:
                self._leave_line(turn)
            turn.has_waited = turn not in started and not is_refused
        if turn.has_waited:
            self._on_wait(turn.kind, 1)
        self._tell(started)
        if is_refused:
            raise Overloaded("Too many uploads and downloads wait for their turn on this server.")

    def wait(self, project: str | None, kind: Kind, memory: int, checkpoint: Checkpoint) -> Turn:
        """Return a running turn. Raise `Overloaded` once its line has stood still for too long, or as `checkpoint`."""
        started, seconds = threading.Event(), self._room.wait_seconds
        self.ask(turn := Turn(project, kind, memory, started.set))
        try:
            while not started.wait(CHECKPOINT_SECONDS):
                checkpoint()
                with self._lock:
                    since = max(self._standing_since(turn), self._headway_at.get(turn.line, 0))
                    is_late = turn not in self._running and time.monotonic() > since + seconds
                if is_late:
                    raise Overloaded(f"The server is busy: none of this project's {kind}s could begin for {seconds} s.")
            if turn.has_waited:
                checkpoint()
        except BaseException:
            self.end(turn)
            raise
        return turn

    def withdraw(self, turn: Turn) -> bool:
        """Take a turn out of its line. Return False if it has started."""
        with self._lock:
            was_waiting = turn in self._lines.get(turn.line, ())
            if was_waiting:
                self._leave_line(turn)
        if was_waiting:
            self._on_wait(turn.kind, -1)
            self.end(turn)  # it may have held up its project's other lines
        return was_waiting

    def end(self, turn: Turn) -> None:
        """End a turn, running or waiting. Safe to repeat."""
        if turn not in self._running and self.withdraw(turn):
            return
        with self._lock:
            self._running.discard(turn)
            self._overdrafts.pop(turn, None)
            started = self._start_what_fits()
        self._tell(started)

    def count(self, turn: Turn, size: int) -> None:
        """Note that a running turn has moved so many bytes. A line behind busy transfers does not stand still."""
        turn.uncounted_bytes += size
        if turn.uncounted_bytes >= HEADWAY_BYTES:
            turn.uncounted_bytes = 0
            with self._lock:
                if turn.line in self._lines:
                    self._headway_at[turn.line] = time.monotonic()

    def wait_to_grow(self, turn: Turn, memory: int, in_all: int, checkpoint: Checkpoint) -> None:
        """Wait until `grow` succeeds. `in_all` counts the turn's earlier growth too. An import has no deadline."""
        if in_all > (budget := self._room.memory):
            raise LimitExceeded(
                f"The data needs {in_all >> 20} MiB of memory, and this server's memory_budget is {budget >> 20} MiB."
            )
        deadline = time.monotonic() + self._room.wait_seconds
        while not self.grow(turn, memory):
            checkpoint()
            if not turn.is_import and time.monotonic() > deadline:
                raise Overloaded(f"The server is busy: it had no {memory >> 20} MiB to spare for this data.")
            time.sleep(CHECKPOINT_SECONDS)

    def grow(self, turn: Turn, memory: int) -> bool:
        """Give a running turn more memory, and return whether that was possible.

        One turn at a time may go beyond the budget. Otherwise all might wait for what the others hold. Since it may
        be a slow one, a turn of each other project may do so too, by half of the budget between them.
        """
        with self._lock:
            held = sum(each.memory for each in self._running if each.project == turn.project)
            if _is_fair(held, memory, self._free_memory()):
                turn.memory += memory
                return True
            if any(each.project == turn.project and each is not turn for each in self._overdrafts):
                return False
            first, *others = self._overdrafts or [turn]
            if turn is not first and sum(self._overdrafts[each] for each in others) + memory > self._room.memory // 2:
                return False
            self._overdrafts[turn] = self._overdrafts.get(turn, 0) + memory
            return True

    def lend(self, memory: int) -> bool:
        """Lend memory for a short while, if a third stays free. A loan may come with a connection, so they are few."""
        with self._lock:
            fits = self._free_memory() - memory >= self._room.memory // 3 and len(self._loans) < self._room.transfers
            if fits:
                self._loans.append(memory)
            return fits

    def repay(self, memory: int) -> None:
        with self._lock:
            self._loans.remove(memory)
            started = self._start_what_fits()
        self._tell(started)

    def _start_what_fits(self) -> list[Turn]:
        started = []
        while self._lines and (turn := self._next()):
            self._moved_at[turn.line] = time.monotonic()
            self._leave_line(turn)
            self._running.add(turn)
            started.append(turn)
        return started

    def _next(self) -> Turn | None:
        """Return the first turn that fits. The project that runs least goes first, then the line that stood longest."""
        memory: Counter[object] = Counter()
        slots: Counter[object] = Counter()
        for each in self._running:
            memory[each.project] += each.memory
            memory[each.line] += each.memory
            slots.update([(each.project,), (each.project, each.is_import), each.is_import])
        free, short_of_memory, ceiling = self._free_memory(), set(), math.inf

        def rank(turn: Turn) -> tuple[int, int, float]:
            return slots[turn.project,], memory[turn.line], self._standing_since(turn)

        for turn in sorted((line[0] for line in self._lines.values()), key=rank):
            free_slots = (self._room.imports if turn.is_import else self._room.transfers) - slots[turn.is_import]
            if turn.project in short_of_memory or not _is_fair(slots[turn.project, turn.is_import], 1, free_slots):
                continue
            if memory[turn.project] and memory[turn.project] + turn.memory > ceiling:
                continue  # what comes free is saved up for a project that would hold less
            # Half at most for one line, so that a project's slow imports leave room for its downloads.
            is_within_half = memory[turn.line] + turn.memory <= self._room.memory // 2
            if is_within_half and _is_fair(memory[turn.project], turn.memory, free):
                return turn
            if is_within_half:
                short_of_memory.add(turn.project)  # or its smaller turns would always take what comes free
                ceiling = min(ceiling, memory[turn.project] + turn.memory)
        return None

    def _may_wait(self, turn: Turn) -> bool:
        """Return whether there is room for a turn that has just joined its line. A waiting import takes none."""
        waiting = [(project, len(line)) for (project, kind), line in self._lines.items() if kind != "import"]
        own = sum(count for project, count in waiting if project == turn.project) - 1
        return turn.is_import or _is_fair(own, 1, self._room.waiting - sum(count for _, count in waiting) + 1)

    def _standing_since(self, turn: Turn) -> float:
        return max(turn.asked_at, self._moved_at.get(turn.line, 0))

    def _free_memory(self) -> int:
        return self._room.memory - sum(self._loans) - sum(each.memory for each in self._running)

    def _leave_line(self, turn: Turn) -> None:
        self._lines[turn.line].remove(turn)
        if not self._lines[turn.line]:
            del self._lines[turn.line]
            self._moved_at.pop(turn.line, None)
            self._headway_at.pop(turn.line, None)

    def _tell(self, started: list[Turn]) -> None:
        for turn in started:
            if turn.has_waited:
                self._on_wait(turn.kind, -1)
            turn.on_start()


def _is_fair(held: int, wanted: int, free: int) -> bool:
    return wanted <= free if held == 0 else held + wanted <= HELD_PER_FREE * (free - wanted)
