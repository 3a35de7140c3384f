"""How much data an image may take: the size cap, and the limits on its owner."""

from dataclasses import dataclass, replace
from functools import partial

from glance_core.errors import LimitExceeded
from glance_core.model import imports
from glance_core.model.image import Image
from glance_core.model.usage import Usage, UsageLimit
from glance_core.ports.repository import Terms
from glance_core.runtime.hooks import failing_closed
from glance_core.work.call import Call


@dataclass(frozen=True)
class SizeLimit:
    """The most bytes that may arrive, and what to say when more do."""

    size: int
    refusal: str

    def check(self, size: int) -> None:
        if size > self.size:
            raise LimitExceeded(self.refusal)


def size_cap(call: Call) -> SizeLimit:
    cap = call.settings.image_size_cap
    return SizeLimit(cap, f"The data is larger than the image size cap of {cap} bytes.")


class Allowance:
    """The room for an image's data in so many stores or, with no `copies`, in the staging area.

    `check` goes by the owner's usage at the start, so as to refuse early. The transaction that records the data
    must take `terms`, which alone hold when transfers end together.
    """

    def __init__(self, call: Call, image: Image, *, copies: int) -> None:
        self._cap, self._copies = size_cap(call), copies
        self._staged = (image.size or 0) if imports.counts_as_staged(image) else 0
        self.terms = Terms(project_id=image.owner, limits=usage_limits(call, image), actor=call)
        self._usage = call.repository.images.usage(image.owner) if image.owner and self.terms.limits else None

    def check(self, size: int) -> None:
        self._cap.check(size)
        if (before := self._usage) is not None:
            stored = before.stored_bytes + size * self._copies
            staged = before.staged_bytes - self._staged + (0 if self._copies else size)
            for limit in self.terms.limits:
                limit(before, replace(before, stored_bytes=stored, staged_bytes=staged))


def usage_limits(call: Call, image: Image) -> list[UsageLimit]:
    """Return the limits on the image's owner: `user_storage_quota`, and those of plugins."""
    if image.owner is None:
        return []
    of_plugins = call.hooks.ask("limit_usage", caller=call.caller, image=image)
    limits: list[UsageLimit] = [failing_closed("limit_usage")(each) for each in of_plugins]
    quota = call.settings.user_storage_quota
    return limits if quota is None else [partial(_check_storage_quota, quota), *limits]


def _check_storage_quota(quota: int, before: Usage, after: Usage) -> None:
    grows = after.stored_bytes > before.stored_bytes or after.staged_bytes > before.staged_bytes
    if grows and after.stored_bytes + after.staged_bytes > quota:
        left = max(quota - before.stored_bytes - before.staged_bytes, 0)
        raise LimitExceeded(f"The data exceeds the project's storage quota: {left} bytes are left.")
