"""What a project consumes, as quotas count it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Usage:
    images: int
    images_in_transfer: int  # being uploaded, staged, imported or copied
    stored_bytes: int  # each copy counts
    staged_bytes: int


UsageLimit = Callable[[Usage, Usage], None]  # given the usage before and after a change, it raises to refuse that


@dataclass(frozen=True, kw_only=True)
class Quota:
    """A limit, and how much of it is used, in the limit's own unit."""

    limit: int
    usage: int
