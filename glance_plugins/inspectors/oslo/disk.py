"""What reading a sample as one format reveals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Disk:
    """The findings about a sample in one format.

    `hazard`, `damage`, `unsupported` and `table_fault` are reasons, worded to follow "The <format> disk".
    """

    format: str
    virtual_size: int = 0
    # It points at other files, or might. No option lets it through.
    hazard: str | None = None
    # It starts as this format and cannot be read as one.
    damage: str | None = None
    # The partition table in its first sector is malformed.
    table_fault: str | None = None
    # The place of an ISO's signature holds guest data, which may look like anything.
    guest_data_at_iso_signature: bool = False
    create_type: str | None = None
    # It is of a version that cannot be read, in a format that never names other files.
    unsupported: str | None = None
    # The length that its header or partition table calls for.
    least_length: int = 0
    lacks_footer: bool = False
    # An ISO with a partition table, which boots from a disk too.
    is_hybrid: bool = False

    @property
    def is_raw(self) -> bool:
        """Whether a machine is given the bytes as they are. No disk_format stands for LUKS by default."""
        return self.format in ("raw", "gpt", "luks") or self.is_hybrid
