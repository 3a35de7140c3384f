"""Finding the overrides that no decision would ever ask."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError


def unused_overrides(context: PluginContext, rules: Mapping[str, object], defaults: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each override that is no known rule, and that no rule in use refers to."""
    if not rules.keys() - {*defaults}:
        return
    used: set[str] = set()
    reached = {*defaults, *_protection_values(context), context.conf.oslo_policy.policy_default_rule or ""}
    while reached := reached - used:
        used |= reached
        reached = {name for each in reached if each in rules for name in referred_to(rules[each])}
    for unused in sorted(rules.keys() - used):
        near = difflib.get_close_matches(unused[:100].lower(), [*defaults, *sorted(used - {*rules})], 1)
        advice = f" Did you mean {near[0]}?" if near else ""
        yield f"The override {unused[:100]!r} names no rule, and has no effect.{advice}"


def referred_to(check: object) -> list[str]:
    return re.findall(r"rule:([^\s()'\",\]]+)", str(check))


def _protection_values(context: PluginContext) -> list[str]:
    """Return the values in the property protection file, which may name rules of the operator's own."""
    try:
        name = context.peek([cfg.StrOpt("property_protection_file")], "DEFAULT").property_protection_file
    except ConfigError:  # the core says what is wrong with it, if anything is
        return []
    path = name and context.find_file(name)
    return re.findall(r"^\s*\w+\s*[=:]\s*(\S+)", context.read_text(path), re.MULTILINE) if path else []
