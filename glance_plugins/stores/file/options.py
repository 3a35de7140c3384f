"""The file store's options."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Self

from oslo_config import cfg

from glance_core import PluginContext

OPTS = [
    cfg.StrOpt("filesystem_store_datadir", default="/var/lib/glance/images", help="The folder for image files."),
    cfg.MultiStrOpt(
        "filesystem_store_datadirs",
        help="Several folders in place of one, each as PATH or PATH:PRIORITY. A new image goes to the one with "
        "the highest priority that has room, and among equals to the emptiest.",
    ),
    cfg.StrOpt(
        "filesystem_store_metadata_file",
        help="A JSON list of objects with an id and a mountpoint. The one that holds an image becomes the "
        "metadata of its location.",
    ),
    cfg.IntOpt("filesystem_store_file_perm", default=0, help="Octal mode of new image files; 0 is 640 less the umask."),
    cfg.BoolOpt("filesystem_thin_provisioning", default=False, help="Leave holes in files in place of zeros."),
    cfg.BoolOpt(
        "filesystem_store_confined",
        default=False,
        help="Never read a file outside the store's folders, whatever path a location has.",
    ),
    cfg.IntOpt(
        "filesystem_store_chunk_size", default=65536, min=1, metavar="BYTES", help="Shown in the store's details only."
    ),
]


@dataclass(frozen=True, kw_only=True)
class Options:
    priorities: Mapping[Path, int]  # by folder
    mounts: Sequence[Mapping[str, str]]
    mode: int | None
    sparse: bool
    confined: bool
    folder_option: str
    chunk_size: int

    @classmethod
    def read(cls, context: PluginContext) -> Self:
        options = context.options(OPTS)
        return cls(
            priorities=folder_priorities(context, options),
            mounts=_mounts(context, options.filesystem_store_metadata_file),
            mode=file_mode(context, options.filesystem_store_file_perm),
            sparse=options.filesystem_thin_provisioning,
            confined=options.filesystem_store_confined,
            folder_option="filesystem_store_datadir" + ("s" if options.filesystem_store_datadirs else ""),
            chunk_size=options.filesystem_store_chunk_size,
        )

    @classmethod
    def of_staging(cls, folder: Path) -> Self:
        """Return the fixed options of the store that writes the staging folder."""
        return cls(
            priorities={folder: 0},
            mounts=[],
            mode=0o600,
            sparse=True,
            confined=False,
            folder_option="filesystem_store_datadir",
            chunk_size=0,
        )


def folder_priorities(context: PluginContext, options: SimpleNamespace) -> dict[Path, int]:
    if options.filesystem_store_datadirs:
        return dict(_folder_and_priority(context, entry) for entry in options.filesystem_store_datadirs)
    if not options.filesystem_store_datadir:
        raise context.bad_option("filesystem_store_datadir", "is empty")
    return {_absolute(options.filesystem_store_datadir): 0}


def _absolute(folder: str) -> Path:
    return Path(os.path.abspath(folder))


def _folder_and_priority(context: PluginContext, entry: str) -> tuple[Path, int]:
    folder, colon, priority = entry.rpartition(":")
    if not colon:
        folder, priority = entry, ""
    if not folder.strip() or not (priority.strip().removeprefix("-") or "0").isdecimal():
        raise context.bad_option("filesystem_store_datadirs", f"{entry!r} is neither PATH nor PATH:PRIORITY")
    return _absolute(folder.strip()), int(priority.strip() or 0)


def file_mode(context: PluginContext, digits: int) -> int | None:
    if digits <= 0:
        return None
    if digits > 7777 or set(str(digits)) & {"8", "9"} or not int(str(digits), 8) & 0o400:
        raise context.bad_option("filesystem_store_file_perm", "must be an octal mode that lets the owner read")
    return int(str(digits), 8)


def _mounts(context: PluginContext, path: str | None) -> list[dict[str, str]]:
    if not path:
        return []
    try:
        document = json.loads(context.read_text(path))
    except (ValueError, RecursionError) as error:
        raise context.bad_option("filesystem_store_metadata_file", f"{path} is not JSON: {error}") from None
    mounts = document if isinstance(document, list) else [document]
    for mount in mounts:
        if not isinstance(mount, dict) or not all(isinstance(mount.get(key), str) for key in ("id", "mountpoint")):
            raise context.bad_option("filesystem_store_metadata_file", f"each entry of {path} needs id and mountpoint")
    return mounts
