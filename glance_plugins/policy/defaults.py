"""The default rules: the core's and those that plugins bring, checked and in oslo.policy's form."""

import os
from collections.abc import Mapping
from contextlib import closing
from graphlib import CycleError, TopologicalSorter

from oslo_policy import policy

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_core.ports import Rule
from glance_plugins.policy import core_rules, language

GROUP = "glance_core.policy_rules"


def default_rules(context: PluginContext) -> list[policy.RuleDefault]:
    """Return every default rule. Raise `ConfigError` for one that could not work as its author meant."""
    rules = {rule.name: rule for rule in core_rules.RULES}
    authors = dict.fromkeys(rules, "the core")
    for brought in context.load_all(GROUP):
        author = f"plugin {brought.plugin} of {GROUP}"
        for rule in brought:
            if rule.name in rules:
                raise ConfigError(f"policy rule {rule.name} is defined by {authors[rule.name]}, and again by {author}")
            rules[rule.name], authors[rule.name] = rule, author
    _check(rules, authors)
    return [_as_default(rule) for rule in rules.values()]


def list_rules() -> list[policy.RuleDefault]:
    """Return the default rules for oslopolicy-sample-generator, which has no config to give to the plugins."""
    with closing(PluginContext.from_config(os.devnull)) as context:
        return default_rules(context)


def _check(rules: Mapping[str, Rule], authors: Mapping[str, str]) -> None:
    """Refuse a check that does not parse, refers to an undefined rule, or leads back to itself."""
    referred: dict[str, set[str]] = {name: set() for name in rules}
    for name, rule in rules.items():
        whose = f"policy rule {name} of {authors[name]}"
        for check in filter(None, (rule.check, rule.former_check)):
            if not language.parses(check):
                raise ConfigError(f"{whose} has a check that is not in the policy language: {check[:200]!r}")
            referred[name] |= language.rules_named(check)
        if undefined := sorted(referred[name] - rules.keys()):
            raise ConfigError(f"{whose} refers to rule:{undefined[0]}, which is not defined")
    try:
        TopologicalSorter(referred).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        whose = f"policy rule {circle[0]} of {authors[circle[0]]}"
        raise ConfigError(f"{whose} refers to itself: {' -> '.join(circle)}") from None


def _as_default(rule: Rule) -> policy.RuleDefault:
    former = None
    if rule.former_check is not None:
        reason = "Rules now check roles and the project scope."
        former = policy.DeprecatedRule(
            rule.name, rule.former_check, deprecated_reason=reason, deprecated_since="Wallaby"
        )
    scope_types = ["project"] if rule.scope == "project" else None
    return policy.RuleDefault(rule.name, rule.check, rule.description, deprecated_rule=former, scope_types=scope_types)
