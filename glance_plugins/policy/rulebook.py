"""One version of the rules, evaluated by oslo.policy, with a cache of its decisions.

oslo.policy needs 0.4 ms for a decision. Most rules read two or three keys of the target, so a page of a
thousand images asks only a handful of different questions.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

from oslo_policy import policy

from glance_core import Caller, get_logger

LOG = get_logger(__name__)
MEMO_SIZE = 20_000

_CREDENTIALS = [field.name for field in fields(Caller) if field.compare]
_identity = attrgetter(*_CREDENTIALS)
_TARGET_KEY = re.compile(r"%\(([^()]*)\)s")
_PURE_CHECKS = ("TrueCheck", "FalseCheck", "RoleCheck", "GenericCheck")


class Rulebook:
    def __init__(self, enforcer: policy.Enforcer) -> None:
        self._enforcer = enforcer
        self._keys = {action: _keys_read(enforcer.rules, action) for action in enforcer.rules}
        self._memo: dict[object, bool] = {}

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]]) -> list[bool]:
        if action not in self._keys:
            LOG.warning("Policy rule %r is not defined, so it allows nothing", action)
            return [False] * len(targets)
        keys = self._keys[action]
        if keys is None:
            return [self._enforce(caller, action, target) for target in targets]
        # Not the caller itself, which would keep its token alive in the memo.
        identity = _identity(caller)
        verdicts = []
        for target in targets:
            question = (action, identity, _texts(target, keys))
            verdict = self._memo.get(question)
            if verdict is None:
                if len(self._memo) >= MEMO_SIZE:
                    self._memo.clear()
                verdict = self._memo[question] = self._enforce(caller, action, target)
            verdicts.append(verdict)
        return verdicts

    def _enforce(self, caller: Caller, action: str, target: Mapping[str, object]) -> bool:
        credentials: dict[str, Any] = {name: getattr(caller, name) for name in _CREDENTIALS}
        credentials |= {"roles": sorted(caller.roles), "service_roles": sorted(caller.service_roles)}
        try:
            return bool(self._enforcer.enforce(action, dict(target), credentials))
        except Exception as error:  # a stray %, a rule that refers to itself, a remote check that is down
            LOG.error("Policy rule %s cannot be evaluated, so it refuses: %s", action, type(error).__name__)
            return False


def _texts(target: Mapping[str, object], keys: Sequence[str]) -> tuple[str | None, ...]:
    """Return the target's values as a check sees them, with None for a key that is absent."""
    texts: list[str | None] = []
    for key in keys:
        try:
            texts.append(str(target[key]))
        except KeyError:
            texts.append(None)
    return tuple(texts)


def _keys_read(rules: policy.Rules, action: str) -> tuple[str, ...] | None:
    """Return the target keys on which a rule depends, or None if it may depend on more, as `http:` does."""
    keys: set[str] = set()
    for check in _leaves(rules, rules[action], {action}):
        match = getattr(check, "match", "")
        is_pure = type(check).__name__ in _PURE_CHECKS and type(check).__module__.startswith("oslo_policy.")
        if not is_pure or "%" in _TARGET_KEY.sub("", match):
            return None
        keys.update(_TARGET_KEY.findall(match))
    return tuple(keys)


def _leaves(rules: policy.Rules, check: object, seen: set[str]) -> Iterator[object]:
    if isinstance(check, policy.AndCheck | policy.OrCheck):
        for part in check.rules:
            yield from _leaves(rules, part, seen)
    elif isinstance(check, policy.NotCheck):
        yield from _leaves(rules, check.rule, seen)
    elif not isinstance(check, policy.RuleCheck):
        yield check
    elif check.match not in seen:
        seen.add(check.match)
        name = check.match if check.match in rules else rules.default_rule
        if isinstance(name, str) and name in rules:
            yield from _leaves(rules, rules[name], seen)
