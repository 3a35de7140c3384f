"""Reading `property_protection_file`: who may create, read, update and delete which properties."""

import configparser
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from oslo_config import cfg

from glance_core.errors import ConfigError
from glance_core.model.image import RESERVED_PREFIX
from glance_core.model.lookalikes import folded, plain_spellings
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


class Section(NamedTuple):
    pattern: re.Pattern[str]
    lookalikes: re.Pattern[str]  # matches the plain spellings of the names that `pattern` matches
    grants: Grants


@dataclass(frozen=True)
class Protections:
    sections: Sequence[Section]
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

    def grantees(self, name: str, operation: str) -> list[frozenset[str]]:
        """Return the groups to each of which a caller must belong in order to do this.

        The first section that matches decides, and a property that none matches is closed to all. To create one also
        takes the right to create what a database may take it for, or it could stand in a protected one's way.
        """
        if name.startswith(RESERVED_PREFIX):
            return []
        if (rank := self.rank(name)) == len(self.sections):
            return [frozenset({NOBODY})]
        deciding = [self.sections[rank]]
        if operation == "create":
            spellings = plain_spellings(name)
            deciding += [each for each in self.sections[:rank] if any(map(each.lookalikes.search, spellings))]
        return [section.grants[operation] for section in deciding]

    def rank(self, name: str) -> int:
        """Return the number of sections before the first that matches."""
        matching = (number for number, section in enumerate(self.sections) if section.pattern.search(name))
        return next(matching, len(self.sections))


def _section(path: str, section: configparser.SectionProxy, names_policies: bool) -> Section:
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
    return Section(pattern, _for_plain_spellings(pattern), grants)


def _for_plain_spellings(pattern: re.Pattern[str]) -> re.Pattern[str]:
    plain = "".join(each if each.isascii() else re.escape(folded(each)) for each in pattern.pattern)
    try:
        return re.compile(plain, re.IGNORECASE)
    except re.error:  # a range of accented letters may have ends that are out of order without the accents
        return re.compile(pattern.pattern, re.IGNORECASE)
