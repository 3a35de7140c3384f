"""The part of `glance-status upgrade check` that finds overrides that would not do what the operator meant."""

from collections.abc import Iterator

from glance_core import PluginContext
from glance_core.ports.checks import Check, Remark
from glance_plugins.policy.defaults import default_rules
from glance_plugins.policy.overrides import OPTS, SECTION, Overrides
from glance_plugins.policy.unused import referred_to, unused_overrides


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
    yield from map(Remark.warning, unused_overrides(context, rules, defaults))
    mentioned = {name for check in rules.values() for name in referred_to(check)}
    for undefined in sorted(mentioned - {*defaults, *rules}):
        yield Remark.warning(f"An override refers to rule:{undefined}, which is not defined.")


CHECKS = [Check(name="Policy overrides", run=overrides)]
