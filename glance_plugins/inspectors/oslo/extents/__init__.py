"""How long a file must be, learnt from tables that lie too far into it to be sampled."""

from collections.abc import Callable
from typing import Protocol

from glance_plugins.inspectors.oslo.extents.ploop import PloopExtent
from glance_plugins.inspectors.oslo.extents.qcow2 import Qcow2Extent
from glance_plugins.inspectors.oslo.extents.vhdx import VhdxExtent
from glance_plugins.inspectors.oslo.extents.vmdk import VmdkExtent


class Extent(Protocol):
    def feed(self, chunk: bytes | memoryview) -> None: ...

    def least_length(self) -> int:
        """Return the least length of the file, or 0 for data of another format."""


EXTENTS: dict[str, Callable[[], Extent]] = {
    "ploop": PloopExtent,
    "qcow2": Qcow2Extent,
    "vhdx": VhdxExtent,
    "vmdk": VmdkExtent,
}
