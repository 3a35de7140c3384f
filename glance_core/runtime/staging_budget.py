"""How much the staging area may take, over all the workers of a node.

The folder is the only ledger. Work that is about to write puts a claim there: a small file that says how many bytes
the image's files may grow to. A claim counts while its worker holds a lock on it, and so ends with the worker.
"""

import fcntl
import os
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from oslo_config import cfg

from glance_core.errors import StoreFull, StoreUnavailable, is_disk_full

OPTS = [
    cfg.IntOpt(
        "staging_max_size",
        min=1,
        metavar="BYTES",
        help="Bytes that staged data and imports' scratch files may take on one node. "
        "Whether or not it is set, they leave 5% of their file system free, or 512 MiB if that is less.",
    )
]
KEPT_FREE_SHARE, KEPT_FREE_BYTES = 0.05, 512 << 20
CLAIM_SUFFIX = ".claim.partial"
_LONGEST_STEP = 64 << 20
_LOCK_SECONDS = 2


class StagingBudget:
    def __init__(self, folder: Path, max_size: int | None) -> None:
        self._folder, self._max_size = folder, max_size

    def check(self, image_id: str, size: int) -> None:
        """Raise `StoreFull` unless so many bytes fit in the place of the image's files. This keeps no room for them."""
        with _translated(), suppress(FileNotFoundError):
            self.room_for(image_id, size)

    def room_for(self, image_id: str, size: int) -> int:
        """Return how many bytes the image's files may take in all. Raise `StoreFull` if that is less than `size`."""
        # In this order, data is at worst counted twice: by the time a claim is gone, its file has its last name.
        claimed, taken, disk = self._claimed(), self.taken(), os.statvfs(self._folder)
        del claimed[image_id]
        own, promised = taken.pop(image_id, 0), (claimed - taken).total()
        kept_free = min(int(disk.f_blocks * disk.f_frsize * KEPT_FREE_SHARE), KEPT_FREE_BYTES)
        rooms = []
        if self._max_size is not None:
            rooms.append((self._max_size - taken.total() - promised, f"of staging_max_size = {self._max_size}"))
        if disk.f_blocks:  # some network file systems tell no size
            free = own + max(disk.f_bavail * disk.f_frsize - kept_free - promised, 0)
            rooms.append((free, "on its disk, part of which stays free whatever staging_max_size allows"))
        room, limit = min(rooms, default=(size + _LONGEST_STEP, ""))
        if size > max(room, 0):
            raise StoreFull(f"The staging area has no room for {size} bytes: {max(room, 0)} are left {limit}.")
        return room

    def taken(self) -> Counter[str]:
        """Return the bytes in the folder by image. A file that this service did not name goes by its own name."""
        taken: Counter[str] = Counter()
        for name in os.listdir(self._folder):
            with suppress(FileNotFoundError):
                if not name.endswith(CLAIM_SUFFIX) and stat.S_ISREG((status := os.lstat(self._folder / name)).st_mode):
                    taken[_image_of(name)] += allocated(status) if name.startswith(".") else status.st_size
        return taken

    def _claimed(self) -> Counter[str]:
        claimed: Counter[str] = Counter()
        for name in os.listdir(self._folder):
            if name.endswith(CLAIM_SUFFIX):
                with suppress(FileNotFoundError, PermissionError, ValueError), open(self._folder / name, "rb") as file:
                    size = int(file.read(32))  # first, since an empty claim has yet to be locked
                    claimed[_image_of(name)] += size if _is_locked(file.fileno()) else 0
        return claimed


class Claim:
    """Room for what one stage or import adds to its image's files, from now until `close`."""

    def __init__(self, budget: StagingBudget, image_id: str, path: Path) -> None:
        self._budget, self._image_id, self._path = budget, image_id, path
        self._descriptor: int | None = None
        with _translated():
            self._before, self._size = budget.taken()[image_id], 0

    def cover(self, size: int, *, may_grow: bool = False) -> None:
        """Keep room for `size` bytes in all, or raise `StoreFull`. If that `may_grow`, keep some more, to ask less."""
        if size <= self._size:
            return
        wanted = size + min(size // 8, _LONGEST_STEP) if may_grow else size
        with _translated(), _one_at_a_time(self._path.parent):
            # Claim first and look then: of two that race without the lock, at least one sees the other.
            self._publish(wanted)
            try:
                self._size = min(wanted, self._budget.room_for(self._image_id, self._before + size) - self._before)
            finally:
                self._publish(self._size)

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None

    def _publish(self, size: int) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with suppress(OSError):  # without locks, a dead worker's claim counts until recovery removes it
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        os.pwrite(self._descriptor, b"%020d" % (self._before + size), 0)


def allocated(status: os.stat_result) -> int:
    """Return a file's size without its holes."""
    return min(status.st_size, status.st_blocks * 512)


def _image_of(name: str) -> str:
    return name.split(".")[1] if name.startswith(".") else name


def _is_locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    return False


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """Keep racing claims from refusing each other. It gives up on the lock, which a frozen worker may hold."""
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        give_up_at = time.monotonic() + _LOCK_SECONDS
        with suppress(OSError):
            while time.monotonic() < give_up_at:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor
                    break
                time.sleep(0.005)
        yield


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = StoreFull if is_disk_full(error) else StoreUnavailable
        raise kind(f"The staging area cannot take the data: {error.strerror}.") from None
