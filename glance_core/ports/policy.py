"""The ports `glance_core.policy_engines` and `glance_core.policy_rules`: who may do what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Protocol

from glance_core.model.caller import Caller


@dataclass(frozen=True)
class Rule:
    """A default policy rule, which the operator may override. A `glance_core.policy_rules` factory returns a list.

    `check` is in oslo.policy's language, and may name other defaults, as in `rule:context_is_admin or role:member`.
    An empty one allows everyone. With the scope `project`, a caller whose token is for a domain or the system is
    refused whatever the check says. `former_check` is for a rule that Glance had before its rules checked roles:
    it allows too, where `enforce_new_defaults` is off.
    """

    name: str
    check: str
    description: str
    _: KW_ONLY
    scope: Literal["project", "any"] = "project"
    former_check: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*", self.name):
            raise ValueError(f"a rule's name must be letters, digits, or _ . : -; not {self.name!r}")
        texts = (self.check, self.description, "" if self.former_check is None else self.former_check)
        if not all(isinstance(each, str) for each in texts):  # oslo.policy takes None and [] for "everyone"
            raise ValueError(f"rule {self.name}: its checks and its description must be strings")
        if self.scope not in ("project", "any"):
            raise ValueError(f"rule {self.name}: scope must be 'project' or 'any', not {self.scope!r}")


class RuleList(list[Rule]):
    """The rules that one plugin's factory returned, with that plugin's name for messages."""

    def __init__(self, plugin: str, rules: Iterable[Rule]) -> None:
        super().__init__(rules)
        self.plugin = plugin


class PolicyEngine(Protocol):
    """A judge of callers' rights, shared by all threads."""

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]], /) -> Sequence[bool]:
        """Return one answer for each target, in order. Answer False for whatever cannot be decided.

        `action` is a rule's name, such as `get_image`; `context_is_admin` asks whether the caller is an
        admin. An image's target holds its fields and properties, `project_id` (its owner) and `member_id`.
        A target is a read-only mapping, not always a dict, whose values may be times and sets.
        An engine that cannot reach its rules never allows: it answers False, or raises `Unavailable`.
        """
