"""Keeping the cache within its size, by making room before a file is filled.

A partial file has its full length from the start, so the lengths in the folder say what is taken or promised.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from glance_plugins.cache.folder import CacheFolder, is_in_use

_LOCK_SECONDS = 1


class Room:
    """The space in the cache's folder. Its methods raise `OSError`."""

    def __init__(self, folder: CacheFolder, max_size: int) -> None:
        self._folder, self._max_size = folder, max_size

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and workers from taking room. Raise `TimeoutError` if one of them does not let go."""
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self._folder.root, os.O_RDONLY))
            give_up_at = time.monotonic() + _LOCK_SECONDS
            while not _try_to_lock(descriptor):
                if time.monotonic() > give_up_at:
                    raise TimeoutError("another worker keeps the cache's folder locked")
                time.sleep(0.005)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor
            yield

    def lacking(self, size: int) -> int:
        """Return how many bytes must go before so many more fit. What nobody needs goes at once, if any must."""
        if self._folder.size() + size <= self._max_size:
            return 0
        self._folder.remove_waste()
        return max(self._folder.size() + size - self._max_size, 0)

    def victims(self, lacking: int, oldest_first: Sequence[str]) -> dict[str, int]:
        """Choose cached images to free so many bytes, or as many as can be. One that is being read would free none."""
        files, chosen = self._folder.cached.contents(), {}
        for image_id in dict.fromkeys([*oldest_first, *files]):
            if lacking <= 0:
                break
            if image_id in files and not is_in_use(self._folder.cached.path(image_id)):
                chosen[image_id] = files[image_id].st_size
                lacking -= files[image_id].st_size
        return chosen


def _try_to_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
