"""The `image_conversion` import step."""

from dataclasses import replace
from pathlib import Path

from oslo_config import cfg

from glance_core import PluginContext, reserve_memory
from glance_core.errors import InvalidImageData, LimitExceeded
from glance_core.ports import Import, Payload, Workspace
from glance_plugins.archives.signatures import HEAD_SIZE, is_boot_file
from glance_plugins.imports.conversion.qemu_img import DRIVERS, QemuImg
from glance_plugins.imports.conversion.signatures import apparent_format

__all__ = ["OPTS", "SECTION", "Conversion"]

SECTION = "image_conversion"
OPTS = [
    cfg.StrOpt(
        "output_format",
        default="raw",
        choices=("qcow2", "raw", "vmdk"),
        help="The disk format in which imported disks are stored.",
    )
]

NEVER_CONVERTED = ("iso", "ami", "aki", "ari")  # They boot only as what they are.
ARCHIVE_CONTAINERS = ("compressed", "docker", "ova")
QEMU_IMG_MEMORY = 64 << 20  # its buffers and caches, on a sound disk


class Conversion:
    def __init__(self, context: PluginContext) -> None:
        self._output_format: str = context.options(OPTS, SECTION).output_format
        self._size_cap = context.settings.image_size_cap
        self._qemu_img = QemuImg()

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        declared = str(payload.disk_format)
        if declared not in (*DRIVERS, *NEVER_CONVERTED):
            raise InvalidImageData(f"This site converts imported disks, and cannot convert disk_format {declared}.")
        source = workspace.spool(payload)
        if payload.verify:  # before qemu-img sees the data
            payload.verify()
        if payload.container_format in ARCHIVE_CONTAINERS and apparent_format(source) == "raw":
            return _with_file(payload, source)

        _require_safe_disk(source, declared, workspace)
        if declared in NEVER_CONVERTED or _is_boot_file(source):
            return _with_file(payload, source)
        virtual_size = self._qemu_img.checked_size(source, declared, workspace.checkpoint)
        if declared == self._output_format:
            return _with_file(payload, source)
        converted = self._converted(source, declared, virtual_size, workspace)
        return replace(_with_file(payload, converted), disk_format=self._output_format, container_format="bare")

    def _converted(self, source: Path, declared: str, virtual_size: int, workspace: Workspace) -> Path:
        if virtual_size > self._size_cap:
            raise LimitExceeded(
                f"The disk's virtual size, {virtual_size} bytes, is above the image size cap of {self._size_cap} bytes."
            )
        workspace.reserve(self._qemu_img.room_to_convert(source, declared, virtual_size, workspace.checkpoint))
        reserve_memory(QEMU_IMG_MEMORY, workspace)
        target = workspace.scratch_path()
        self._qemu_img.convert(
            (source, declared),
            (target, self._output_format),
            virtual_size=virtual_size,
            size_cap=self._size_cap,
            checkpoint=workspace.checkpoint,
        )
        # A raw disk starts with whatever its guest wrote, and a program that probes it would believe that.
        if (found := apparent_format(target)) != self._output_format:
            raise InvalidImageData(f"The {declared} disk holds another image, of format {found}.")
        return target


def _require_safe_disk(path: Path, declared: str, workspace: Workspace) -> None:
    findings = workspace.inspect(path, declared)
    # A lenient inspector lets a mismatch through, but gives it no size. Amazon's formats never have one.
    if findings.virtual_size is None and declared in (*DRIVERS, "iso"):
        raise InvalidImageData(f"The disk_format {declared} does not match the data, or the disk is empty or damaged.")
    if declared == "raw" and (found := apparent_format(path)) != "raw":
        raise InvalidImageData(f"The disk_format raw does not match the data, which is {found}.")


def _is_boot_file(path: Path) -> bool:
    with path.open("rb") as file:
        return is_boot_file(file.read(HEAD_SIZE))


def _with_file(payload: Payload, path: Path) -> Payload:
    return replace(payload, size=path.stat().st_size, path=path, stream=path.open("rb", buffering=0))
