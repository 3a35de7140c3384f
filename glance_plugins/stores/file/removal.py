"""Removing a file so that a worker which freezes on the way cannot remove a later file of the same name.

An unlink takes whatever has the name by then. So the worker makes a folder of its own in `.NAME.deleting`, confirms
its fence, and renames the file into that folder. Every commit first removes `.NAME.deleting`, and a rename that comes
late fails for want of its folder.
"""

import errno
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from glance_core.errors import StoreUnavailable, is_disk_full
from glance_core.ports import Fence

_TRIES = 3


def remove(path: Path, fence: Fence | None) -> None:
    """Remove a file, or a link but never its target. Raise `FileNotFoundError` if there is none."""
    if fence is None or (path.is_dir() and not path.is_symlink()):
        path.unlink()  # which refuses a folder; a rename would not
        return
    for _ in range(_TRIES):
        if not os.path.lexists(path):
            stop_late_removals(path)  # a worker may have died halfway through this
        path.lstat()
        own = deleting_folder(path) / uuid.uuid4().hex
        try:
            with suppress(FileNotFoundError):  # the folder was taken away; the fence tells whether for good
                _remove_through(own, path, fence)
                shutil.rmtree(own.parent, ignore_errors=True)  # with the folder of any worker that died at this
                return
        finally:
            for folder in (own, own.parent):
                with suppress(OSError):
                    folder.rmdir()
    raise StoreUnavailable("The file store cannot delete the data: other work on the image keeps getting in the way.")


def stop_late_removals(path: Path) -> None:
    """See that no delete which has begun can remove what gets this name from now on."""
    remove_deleting_folder(deleting_folder(path))
    if os.path.lexists(last := _last_name(path)):
        last.unlink(missing_ok=True)


def remove_deleting_folder(folder: Path) -> None:
    for _ in range(_TRIES):  # a worker may wake up and use it meanwhile
        if not os.path.lexists(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def deleting_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}.deleting")


def _last_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.deleted.partial")


def _remove_through(own: Path, path: Path, fence: Fence) -> None:
    try:
        own.parent.mkdir(0o700, exist_ok=True)
        own.mkdir(0o700)
        fence.confirm()
        taken = path.rename(own / "data")
    except OSError as error:
        if not (is_disk_full(error) or error.errno in (errno.EMLINK, errno.ENAMETOOLONG)):
            raise
        _remove_in_place(path, fence)
        return
    # NFS keeps an open file in its folder under another name, and that folder could not be removed.
    with suppress(OSError):
        taken = taken.rename(_last_name(path))
    taken.unlink(missing_ok=True)


def _remove_in_place(path: Path, fence: Fence) -> None:
    """Remove a file where there is no room for a folder. Only a freeze between the last two calls gets past this."""
    before = path.lstat()
    fence.confirm()
    now = path.lstat()
    if (now.st_ino, now.st_mtime_ns) != (before.st_ino, before.st_mtime_ns):  # a new file may get the old inode
        raise FileNotFoundError
    path.unlink()
