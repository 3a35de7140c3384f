"""What a transfer or an import needs in memory, and waiting until it is the caller's turn."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from glance_core.ports import Buffering
from glance_core.runtime.budget import Budget, turns_of
from glance_core.runtime.reservation import reserving_for
from glance_core.runtime.stream import CHUNK_SIZE, WINDOW
from glance_core.runtime.turns import Turn, Turns
from glance_core.work.call import Call

DOWNLOAD_MEMORY = 4 << 20  # a chunk or two, and the socket's queue, which a cgroup counts as well
WRITER_MEMORY = 4 << 20  # unless the store says otherwise
_PASS_MEMORY = (WINDOW + 3) * CHUNK_SIZE  # the window, and a chunk as it is received, gathered and copied
_FIXED_MEMORY = 1 << 20  # threads, hashes and the inspector


def ingest_memory(call: Call, store_ids: Collection[str], size: int | None) -> int:
    """Return the most that a pass over incoming data holds. With no stores it goes to the staging area."""
    drivers = [each.driver for name, each in call.stores.backends.items() if name in store_ids]
    writers = [each.memory_per_write() if isinstance(each, Buffering) else WRITER_MEMORY for each in drivers]
    buffers = [_PASS_MEMORY, *(writers or [WRITER_MEMORY])]
    is_known = isinstance(size, int) and size >= 0
    return _FIXED_MEMORY + sum(min(each, 3 * (size or 0)) if is_known else each for each in buffers)


@contextmanager
def in_turn(call: Call, memory: int) -> Iterator[None]:
    """Run an upload's block once it is this caller's turn. Only a server's sessions wait."""
    if call.while_waiting is None:
        yield
        return
    turns = turns_of(call.assembly.context.shared(Budget))
    turn = turns.wait(call.caller.project_id, "upload", memory, call.while_waiting)
    try:
        with reserving_for(turns, turn, call.while_waiting):
            yield
    finally:
        turns.end(turn)


@dataclass(frozen=True)
class DownloadTurn:
    """A download's running turn, which may end on another thread."""

    turns: Turns
    turn: Turn

    def count(self, size: int) -> None:
        self.turns.count(self.turn, size)

    def end(self) -> None:
        self.turns.end(self.turn)


def wait_to_download(call: Call) -> DownloadTurn | None:
    """Return this caller's turn once it has come, or None if its session does not wait."""
    if call.while_waiting is None:
        return None
    turns = turns_of(call.assembly.context.shared(Budget))
    return DownloadTurn(turns, turns.wait(call.caller.project_id, "download", DOWNLOAD_MEMORY, call.while_waiting))
