"""The part of `glance-status upgrade check` that finds overrides that would not do what the operator meant."""

import difflib
import re
from collections.abc import Iterator

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.ports.checks import Check, Remark
from glance_plugins.policy.defaults import default_rules
from glance_plugins.policy.overrides import OPTS, SECTION, Overrides

_PROTECTIONS = [cfg.StrOpt("property_protection_file")]


def overrides(context: PluginContext) -> Iterator[Remark]:
    files = Overrides(context)
    name = files.options.policy_file
    if name and name != next(opt.default for opt in OPTS if opt.dest == "policy_file") and not context.find_file(name):
        yield Remark.failure(
            f"[{SECTION}] policy_file names {name}, which is not there, so the service would not start."
        )
        return
    if name and not context.find_file(name) and (old := context.find_file("policy.json")):
        yield Remark.warning(f"{old} would not be read. If Glance uses it, set [{SECTION}] policy_file = policy.json.")
    rules = files.read(files.stamps())
    defaults = [rule.name for rule in default_rules(context)]
    mentioned = set(re.findall(r"rule:([^\s()'\",\]]+)", " ".join(map(str, rules.values()))))
    for unused in sorted(rules.keys() - {*defaults, *mentioned, *_protection_values(context)}):
        nearest = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(unused, defaults, 1))
        yield Remark.warning(f"The override {unused!r} names no rule, and has no effect.{nearest}")
    for undefined in sorted(mentioned - {*defaults, *rules}):
        yield Remark.warning(f"An override refers to rule:{undefined}, which is not defined.")


def _protection_values(context: PluginContext) -> list[str]:
    """Return the values in the property protection file, which may name rules of the operator's own."""
    name = context.options(_PROTECTIONS).property_protection_file
    path = name and context.find_file(name)
    return re.findall(r"^\w+\s*[=:]\s*(\S+)", context.read_text(path), re.MULTILINE) if path else []


CHECKS = [Check(name="Policy overrides", run=overrides)]
