"""An inspector built on oslo.utils' format inspector, corrected where that misjudges ordinary disks."""

from collections.abc import Callable

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.ports import Inspect, Inspection

__all__ = ["OPTS", "OsloInspector"]

OPTS = [
    cfg.BoolOpt(
        "require_image_format_match",
        default=True,
        help="Refuse data that is not of the image's disk_format. If false, such data is stored without a "
        "virtual size. A disk that points at other files is refused either way.",
    ),
    cfg.BoolOpt(
        "strict",
        default=True,
        help="Refuse what cannot boot as it is declared: a disk of another format declared raw, an archive, a "
        "compressed disk, a text document or a truncated disk. If false, Glance's rules apply.",
    ),
    cfg.ListOpt(
        "gpt_safety_checks_nonfatal",
        default=[],
        help="Partition table checks whose failure is only logged. There is one, named mbr.",
    ),
    cfg.ListOpt(
        "vmdk_allowed_types",
        default=["streamOptimized", "monolithicSparse"],
        help="The vmdk create types to accept; an empty list refuses every vmdk. Types other than the two "
        "defaults span several files and are refused even if listed.",
    ),
]


class OsloInspector:
    def __init__(self, context: PluginContext) -> None:
        self._options = context.options(OPTS, "image_format")

    def begin(self, request: Inspect, /) -> Inspection:
        # oslo.utils' inspector brings in cryptography, which a process that takes no data should not pay for.
        from glance_plugins.inspectors.oslo.inspection import DiskInspection, Rules
        from glance_plugins.inspectors.oslo.safety import SafetyInspection

        if request.safety_only:
            return SafetyInspection(request)
        return DiskInspection(request, Rules(**vars(self._options)))

    def check_safety(self, request: Inspect, size: int, read: Callable[[int, int], bytes], /) -> None:
        from glance_plugins.inspectors.oslo.safety import check_stored

        check_stored(request, size, read)
