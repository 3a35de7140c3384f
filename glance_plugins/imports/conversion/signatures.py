"""Guessing a file's format from its signature, as a probing program would.

The inspector cannot tell this, because a lenient one accepts any safe disk as raw.
"""

from pathlib import Path

from glance_plugins.archives.signatures import VIRTUAL_DISKS

SIGNATURES = (
    *VIRTUAL_DISKS,
    ("luks", 0, b"LUKS\xba\xbe"),
    ("raw", 510, b"\x55\xaa"),  # Before iso: with a partition table, an ISO is a disk as well.
    ("iso", 0x8001, b"CD001"),
)
HEAD_SIZE = max(offset + len(signature) for _, offset, signature in SIGNATURES)


def apparent_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(HEAD_SIZE)
    return next((name for name, offset, signature in SIGNATURES if head.startswith(signature, offset)), "raw")
