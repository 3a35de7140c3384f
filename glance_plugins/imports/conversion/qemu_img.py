"""The qemu-img commands of a conversion. Each states the format, so that nothing is probed."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glance_core.errors import GlanceError, InvalidImageData, StoreFull, StoreUnavailable, Unavailable, is_disk_full
from glance_plugins.imports.conversion.confinement import ConfinedProgram, Limits

DRIVERS = {"raw": "raw", "qcow2": "qcow2", "vmdk": "vmdk", "vhd": "vpc", "vhdx": "vhdx", "vdi": "vdi"}
GIB = 1 << 30
INFO_LIMITS = Limits(cpu_seconds=30, wall_seconds=300, address_space=2 * GIB, file_size=1 << 20)
NO_ROOM = re.compile("No space left on device|Disk quota exceeded")
ABSOLUTE_PATH = re.compile(r"(?<!\w)/[^\s'\":]+")
PROGRAM_NOT_RUN = (126, 127)  # prlimit's exit codes


class QemuImg:
    def __init__(self) -> None:
        self._program = ConfinedProgram("qemu-img")

    def checked_size(self, path: Path, disk_format: str, checkpoint: Callable[[], None]) -> int:
        """Return the virtual size of a disk in which QEMU, like the inspector before it, finds no hazard."""
        path = path.absolute()
        command = ["info", "-f", DRIVERS[disk_format], "--output=json"]
        info = json.loads(self._run(command, [path], INFO_LIMITS, checkpoint))
        if hazard := _hazard(info, path, disk_format):
            raise InvalidImageData(f"The {disk_format} disk {hazard}.")
        return int(info["virtual-size"])

    def room_to_convert(self, path: Path, disk_format: str, virtual_size: int, checkpoint: Callable[[], None]) -> int:
        """Return the most disk space that a checked disk takes in another format."""
        # As qcow2 in any case: for raw, qemu-img counts the holes too, and it cannot measure vmdk.
        command = ["measure", "-f", DRIVERS[disk_format], "-O", "qcow2", "--output=json"]
        limits = replace(_convert_limits(virtual_size, 0), file_size=INFO_LIMITS.file_size)
        return int(json.loads(self._run(command, [path.absolute()], limits, checkpoint))["required"])

    def convert(
        self,
        source: tuple[Path, str],
        target: tuple[Path, str],
        *,
        virtual_size: int,
        size_cap: int,
        checkpoint: Callable[[], None],
    ) -> None:
        """Convert `source` into `target`, each of which is a path and its disk format."""
        (source_path, source_format), (target_path, target_format) = source, target
        try:
            target_path.touch(0o600, exist_ok=False)  # qemu-img would let everyone read it
        except OSError as error:
            kind = StoreFull if is_disk_full(error) else StoreUnavailable
            raise kind(f"The staging area cannot take the converted disk: {error.strerror}.") from None
        command = ["convert", "-f", DRIVERS[source_format], "-O", DRIVERS[target_format]]
        paths = [source_path.absolute(), target_path.absolute()]
        self._run(command, paths, _convert_limits(virtual_size, size_cap), checkpoint)

    def _run(self, command: list[str], paths: Sequence[Path], limits: Limits, checkpoint: Callable[[], None]) -> str:
        """Run qemu-img and return its output.

        The paths must be absolute, or qemu-img could take one for an option or a protocol.
        """
        done = self._program.run([*command, *paths], limits, checkpoint)
        if done.returncode == 0:
            return done.stdout
        error = _failure(command[0], done.returncode, _without_paths(done.stderr, paths))
        error.add_note(f"It said: {done.stderr[:2000]!r}")
        raise error


def _convert_limits(virtual_size: int, size_cap: int) -> Limits:
    gibibytes = math.ceil(virtual_size / GIB)
    return Limits(
        cpu_seconds=60 + 30 * gibibytes,
        wall_seconds=600 + 300 * gibibytes,
        address_space=4 * GIB,
        file_size=min(size_cap, virtual_size + virtual_size // 16 + (64 << 20)),  # with room for the format's tables
    )


def _hazard(info: Mapping[str, Any], path: Path, disk_format: str) -> str | None:
    """Return what makes the disk unsafe according to `qemu-img info`, or None."""
    details = info.get("format-specific", {}).get("data", {})
    if info.get("format") != DRIVERS[disk_format]:
        return "is of another format, according to qemu-img"
    if "backing-filename" in info:
        return "has a backing file"
    if "data-file" in details:
        return "has an external data file"
    if disk_format == "vmdk" and [extent.get("filename") for extent in details.get("extents", ())] != [str(path)]:
        return "has extents in other files"
    if info.get("encrypted"):
        return "is encrypted"
    return None


def _failure(command: str, status: int, complaint: str) -> GlanceError:
    if NO_ROOM.search(complaint):
        return StoreFull("The staging area has no room for the converted disk.")
    if status in PROGRAM_NOT_RUN:
        return Unavailable(f"qemu-img cannot be started: {complaint}")
    ending = f"was ended by signal {-status}" if status < 0 else "failed"
    return InvalidImageData(f"qemu-img {command} {ending}: {complaint or 'it gave no reason'}")


def _without_paths(text: str, paths: Sequence[Path]) -> str:
    for path in paths:
        text = text.replace(str(path), "the disk")
    return " ".join(ABSOLUTE_PATH.sub("a file", text).replace("qemu-img: ", "").split())[:500]
