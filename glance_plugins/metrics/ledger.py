"""The counts of one server's processes, in a folder that they share.

Each process locks the first free file and writes only to that. The kernel frees the lock however the process dies, so
no master has to report deaths: the next worker takes the file over and counts on, and there are never more files than
there were processes at once.

prometheus-client's own multiprocess mode has the same files, but takes their folder from a variable at import, for the
whole process and its children, and leaves a file behind for each worker that ever lived. Its class for
those files is not documented.
"""

import errno
import fcntl
import itertools
import json
import os
import threading
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from prometheus_client.mmap_dict import MmapedDict

from glance_core import PerProcess, get_logger

LOG = get_logger(__name__)

SUM = -1
# For some 8,000 keys. It is allocated at once, because a write through a mapping to a full disk kills the process.
_FILE_BYTES = 1 << 20
_KEY_OVERHEAD = 28  # its length, its padding and its two numbers


class Key(NamedTuple):
    name: str
    labels: tuple[str, ...]
    bucket: int  # its index in a histogram, or SUM
    is_gauge: bool  # so it counts only while its process lives


class Ledger:
    """Adds to this process's counts, and sums those of all. Opening and summing raise `OSError`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._page = PerProcess(lambda: _Page(folder))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as opened:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, descriptor)
            # Anyone can take a name in /tmp first.
            if {folder.lstat().st_uid, os.fstat(descriptor).st_uid} - {0, os.geteuid()}:
                raise PermissionError(errno.EPERM, "it belongs to another user")
            if _try_lock(descriptor, fcntl.LOCK_EX):  # no process of the server runs, so the files are an earlier one's
                for path in folder.glob("*.counts"):
                    path.unlink()
            fcntl.flock(descriptor, fcntl.LOCK_SH)  # it also keeps systemd's cleaner of /tmp away
            self._close_folder = opened.pop_all().close

    def add(self, key: Key, amount: float) -> None:
        self._page.get().add(key, amount)

    def totals(self) -> dict[Key, float]:
        totals: dict[Key, float] = defaultdict(float)
        for path in self._folder.glob("*.counts"):
            with path.open("rb") as file:
                is_orphan = _try_lock(file.fileno(), fcntl.LOCK_SH)
            for text, value, *_ in MmapedDict.read_all_values_from_file(str(path)):
                key = _parsed(text)
                totals[key] += 0 if key.is_gauge and is_orphan else value
        return totals

    def close(self) -> None:
        self._page.get().close()  # not popped, or a late count would open another
        self._close_folder()


class _Page:
    """One process's file, which it takes at its first count."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock, self._opened = folder, threading.Lock(), ExitStack()
        self._file: MmapedDict | None = None
        self._texts: dict[Key, str] = {}
        self._values: dict[Key, float] = {}
        self._room, self._is_closed, self._has_warned = _FILE_BYTES - 8, False, False

    def add(self, key: Key, amount: float) -> None:
        with self._lock:
            if self._is_closed:
                return
            # In memory first: if the file cannot be opened now, a gauge must still come out right later.
            self._values[key] = self._values.get(key, 0) + amount
            try:
                self._write(self._file or self._open(), key)
            except OSError as error:
                if not self._has_warned:
                    self._has_warned = True
                    LOG.error("Counts are missing from the metrics: %s: %s", self._folder, error.strerror)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._opened.close()

    def _open(self) -> MmapedDict:
        with ExitStack() as opened:
            for number in itertools.count():
                path = self._folder / f"{number}.counts"
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    break
                os.close(descriptor)
            opened.callback(os.close, descriptor)
            os.posix_fallocate(descriptor, 0, _FILE_BYTES)
            file = MmapedDict(str(path))
            opened.callback(file.close)
            self._file, self._opened = file, opened.pop_all()
        for text, value, _ in list(file.read_all_values()):
            key = _parsed(text)
            self._texts[key], self._room = text, self._room - len(text) - _KEY_OVERHEAD
            self._values[key] = self._values.get(key, 0) + (0 if key.is_gauge else value)
        for key in list(self._values):
            self._write(file, key)
        return file

    def _write(self, file: MmapedDict, key: Key) -> None:
        if (text := self._texts.get(key)) is None:
            text = json.dumps(key, separators=(",", ":"))
            if len(text) + _KEY_OVERHEAD > self._room:
                del self._values[key]
                raise OSError(errno.EFBIG, f"there are too many combinations of labels to add one to {key.name}")
            self._texts[key], self._room = text, self._room - len(text) - _KEY_OVERHEAD
        file.write_value(text, self._values[key], 0)


def _parsed(text: str) -> Key:
    name, labels, bucket, is_gauge = json.loads(text)
    return Key(name, tuple(labels), bucket, is_gauge)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
