"""Reading `property_protection_file`: who may create, read, update and delete which properties."""

import configparser
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from oslo_config import cfg

from glance_core.errors import ConfigError
from glance_core.model.image import RESERVED_PREFIX
from glance_core.runtime.context import PluginContext

OPERATIONS = ("create", "read", "update", "delete")
ANYONE, NOBODY = "@", "!"

OPTS = [
    cfg.StrOpt(
        "property_protection_file",
        help="An INI file that grants create, read, update and delete on properties, by regular expression.",
    ),
    cfg.StrOpt(
        "property_protection_rule_format",
        default="roles",
        choices=["roles", "policies"],
        help="Whether that file's values are lists of roles, or names of policy rules.",
    ),
]

Grants = Mapping[str, frozenset[str]]  # operation -> roles, one policy rule, ANYONE or NOBODY


@dataclass(frozen=True)
class Protections:
    sections: Sequence[tuple[re.Pattern[str], Grants]]
    names_policies: bool

    @classmethod
    def read(cls, context: PluginContext) -> Self | None:
        options = context.options(OPTS)
        if not options.property_protection_file:
            return None
        path = context.find_file(options.property_protection_file)
        if path is None:
            raise context.bad_option("property_protection_file", f"no file {options.property_protection_file}")
        names_policies = options.property_protection_rule_format == "policies"
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(context.read_text(path), source=path)
        except configparser.Error as error:
            raise ConfigError(f"{path}: {' '.join(str(error).split())}") from None
        sections = [_section(path, parser[name], names_policies) for name in parser.sections()]
        return cls(sections, names_policies)

    def grantees(self, name: str, operation: str) -> frozenset[str]:
        """Return who may do this, by the first section that matches. A property that none matches is closed to all."""
        if name.startswith(RESERVED_PREFIX):
            return frozenset({ANYONE})
        matching = (grants[operation] for pattern, grants in self.sections if pattern.search(name))
        return next(matching, frozenset({NOBODY}))


def _section(path: str, section: configparser.SectionProxy, names_policies: bool) -> tuple[re.Pattern[str], Grants]:
    where = f"{path}: [{section.name}]"
    try:
        pattern = re.compile(section.name)
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"{where}: not a regular expression: {error}") from None
    grants = {}
    for operation in OPERATIONS:
        if operation not in section:
            raise ConfigError(f"{where}: {operation} is missing; write {operation} = ! to grant it to nobody")
        names = {name.strip() for name in section[operation].split(",")} - {""}
        if any(re.search(r"""\s[#;]|\n|^["']""", name) for name in names):
            raise ConfigError(f"{where} {operation}: separate names by commas, with no quotes or comment")
        if names_policies and len(names) > 1:
            raise ConfigError(f"{where} {operation}: name one policy rule, and combine rules in the policy file")
        if {ANYONE, NOBODY} <= names:
            raise ConfigError(f"{where} {operation}: @ and ! contradict each other")
        grants[operation] = frozenset(names if names_policies else map(str.lower, names))
    return pattern, grants
