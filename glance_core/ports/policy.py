"""The `glance_core.policy_engines` port: who may do what."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from glance_core.model.caller import Caller


class PolicyEngine(Protocol):
    """A judge of callers' rights, shared by all threads."""

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]], /) -> Sequence[bool]:
        """Return one answer for each target, in order. Answer False for whatever cannot be decided.

        `action` is a rule's name, such as `get_image`; `context_is_admin` asks whether the caller is an
        admin. An image's target holds its fields and properties, `project_id` (its owner) and `member_id`.
        A target is a read-only mapping, not always a dict, whose values may be times and sets.
        An engine that cannot reach its rules never allows: it answers False, or raises `Unavailable`.
        """
