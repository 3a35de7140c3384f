"""What reading a sample as one format reveals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Disk:
    """The findings about a sample in one format.

    `hazard`, `damage` and `table_fault` are reasons, worded to follow "The <format> disk".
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
