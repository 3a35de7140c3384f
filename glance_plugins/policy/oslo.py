"""The `oslo` policy engine: the default rules under the operator's overrides, reloaded when they change."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from oslo_policy import policy

from glance_core import Caller, PluginContext, get_logger
from glance_core.errors import ConfigError
from glance_plugins.policy.core_rules import ADMIN
from glance_plugins.policy.defaults import default_rules
from glance_plugins.policy.overrides import SECTION, Overrides, Stamp
from glance_plugins.policy.rulebook import Rulebook
from glance_plugins.policy.unused import unused_overrides

LOG = get_logger(__name__)

# The former defaults allowed anyone and left ownership to Glance's code. Here it stays in the rules.
_OWNERSHIP = {
    "add_member": f"{ADMIN} or project_id:%(project_id)s",
    "delete_member": f"{ADMIN} or project_id:%(project_id)s",
    "modify_member": f"{ADMIN} or not project_id:%(project_id)s",
}


class OsloPolicy:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._overrides = Overrides(context)
        self._defaults = {rule.name: rule for rule in default_rules(context)}
        self._reloading = threading.Lock()
        self._stamps = self._overrides.stamps()
        self._rulebook = self._load(self._stamps)
        name = self._overrides.options.policy_file
        if name and context.is_set("policy_file", SECTION) and not context.find_file(name):
            LOG.warning(
                "%s", context.bad_option("policy_file", f"there is no {name}, so no rule of it applies", SECTION)
            )

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]], /) -> Sequence[bool]:
        if self._overrides.stamps() != self._stamps:
            self._reload()
        return self._rulebook.decide(caller, action, targets)

    def _reload(self) -> None:
        with self._reloading:
            if (stamps := self._overrides.stamps()) != self._stamps:
                try:
                    self._rulebook = self._load(stamps)
                except ConfigError as error:
                    LOG.error("Keeping the policy as it was: %s", error)
                self._stamps = stamps

    def _load(self, stamps: Sequence[Stamp]) -> Rulebook:
        overrides = self._overrides.read(stamps)
        for finding in unused_overrides(self._context, overrides, self._defaults):
            LOG.warning("%s: %s", ", ".join(path for path, _ in stamps), finding)
        checks: dict[str, Any] = {name: rule.check for name, rule in self._defaults.items()}
        try:
            checks |= policy.Rules.from_dict(overrides)
            if not self._overrides.options.enforce_new_defaults:
                self._allow_former_defaults(checks, overrides)
            enforcer = policy.Enforcer(self._context.conf, rules=checks, use_conf=False)
            enforcer.registered_rules = self._defaults  # for their scopes
            enforcer.check_rules()  # warns of undefined and circular rules
            return Rulebook(enforcer)
        except RecursionError:
            raise ConfigError(f"{stamps[-1][0]}: a rule is nested too deeply") from None

    def _allow_former_defaults(self, checks: dict[str, Any], overrides: Mapping[str, object]) -> None:
        """Let each rule that is not overridden also pass by its deprecated default."""
        for name, rule in self._defaults.items():
            if rule.deprecated_rule and name not in overrides:
                checks[name] = policy.OrCheck([rule.check, rule.deprecated_rule.check])
        for name, check in policy.Rules.from_dict(_OWNERSHIP).items():
            checks[name] = policy.AndCheck([checks[name], check])
