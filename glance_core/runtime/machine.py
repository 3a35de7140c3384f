"""The limits that the operating system sets on this process."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# By type of file system: version 1, and version 2, which throttles at memory.high.
_LIMIT_FILES = {"cgroup": ("memory.limit_in_bytes",), "cgroup2": ("memory.max", "memory.high")}


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_limit(process: Path = Path("/proc/self")) -> int:
    """Return the lowest memory limit of the process's cgroup and of those above it, or else the machine's memory."""
    limits = [physical_memory()]
    with suppress(OSError):  # no cgroups
        for file in _limit_files(process):
            with suppress(OSError, ValueError):  # no limit at this level
                limits.append(int(file.read_text()))
    return min(limits)


def descriptor_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def _limit_files(process: Path) -> Iterator[Path]:
    groups = {}
    for line in (process / "cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (process / "mountinfo").read_text(errors="surrogateescape").splitlines():
        mount, _, file_system = line.partition(" - ")
        (root, mount_point), kind = mount.split()[3:5], file_system.split()[0]
        if kind in groups:
            # A container may have only its own cgroup mounted.
            own = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (
                Path(mount_point, folder, name) for folder in (own, *own.parents) for name in _LIMIT_FILES[kind]
            )
