"""Fitting a server within the limits that it runs under: its workers, its open files and its memory."""

import ctypes
import os
import resource
from contextlib import suppress

MOST_WORKERS = 8
MEMORY_PER_WORKER = 512 << 20
WANTED_DESCRIPTORS = 1 << 16
_OWN_DESCRIPTORS = 40  # the log, the database, and whatever else a worker opens while it serves nobody
_MALLOC_SETTINGS = {
    -8: 16,  # M_ARENA_MAX, which is otherwise 8 for each core
    -3: 2 << 20,  # M_MMAP_THRESHOLD: chunks are reused, and larger buffers are mapped
    -1: 4 << 20,  # M_TRIM_THRESHOLD
}


def default_workers(memory_limit: int) -> int:
    return max(min(os.cpu_count() or 1, MOST_WORKERS, memory_limit // MEMORY_PER_WORKER), 1)


def raise_descriptor_limit() -> None:
    """Raise the soft limit on open files, which is 1024 under systemd, as far as the hard one lets it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, WANTED_DESCRIPTORS)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def return_freed_memory() -> None:
    """Have glibc give freed buffers back. It would keep them in each of its many arenas, far beyond the budget."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, value in _MALLOC_SETTINGS.items():
            mallopt(parameter, value)


def connections_that_fit(wanted: int) -> int:
    """Return how many connections a worker may hold now. The other descriptors are for their files and stores."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return wanted if soft == resource.RLIM_INFINITY else max(min(wanted, soft * 5 // 8, soft - _OWN_DESCRIPTORS), 1)
