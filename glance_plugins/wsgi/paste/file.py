"""Finding and parsing the paste file, and following a request through it."""

import configparser
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from glance_core import PluginContext
from glance_core.errors import ConfigError

USUAL_NAME = "glance-api-paste.ini"
_KINDS = ("composite", "composit", "pipeline", "filter", "app", "application", "filter-app")
_LISTS = ("pipeline", "filter-with", "next")


@dataclass(frozen=True)
class Part:
    """An application, a filter or a pipeline. `mount` is the path below which requests reach it."""

    name: str
    kind: str
    entries: Mapping[str, str]
    mount: str = ""

    @property
    def factory(self) -> str:
        factory = next((value for key, value in self.entries.items() if _names_factory(key)), "")
        # Keep only the first line: an indented line after it may hold a password.
        return factory.strip().partition("\n")[0].removeprefix("call:")

    @property
    def settings(self) -> dict[str, str]:
        """What it gives to its factory, but for where to find the config."""
        entries = self.entries.items()
        return {
            key: value
            for key, value in entries
            if not (_names_factory(key) or key.startswith("oslo_config_") or key in _LISTS)
        }


def find(context: PluginContext, configured: str | None) -> str | None:
    """Return the file that the option names, or else the one that is named after the last config file."""
    if configured:
        return os.path.abspath(configured) if os.path.isfile(configured) else context.find_file(configured)
    folders = context.conf.config_dirs
    last = [os.path.basename(path) for path in context.conf.config_file if os.path.dirname(path) not in folders][-1:]
    names = [name.replace(".conf", "-paste.ini") for name in last if ".conf" in name]
    return next(filter(None, map(context.find_file, [*names, USUAL_NAME])), None)


def parse(path: str, text: str) -> dict[str, Part]:
    """Return the file's parts by name. PasteDeploy would import every factory to tell the same."""
    parser = configparser.ConfigParser(strict=False, default_section="")
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parts = {}
    try:
        parser.read_string(text)
    except configparser.Error as error:
        # Not the line itself, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [["?"]])[0][0]
        raise ConfigError(f"{path}: line {line} is not of an INI file") from None
    variables = {"here": os.path.dirname(path).replace("%", "%%"), "__file__": path.replace("%", "%%")}
    variables |= dict(parser.items("DEFAULT", raw=True)) if parser.has_section("DEFAULT") else {}
    for section in parser.sections():
        kind, _, name = (each.strip() for each in section.partition(":"))
        if kind in _KINDS and name:
            own = dict(parser.items(section, raw=True))
            entries = {key.removeprefix("set "): _value(parser, section, key, variables | own) for key in own}
            parts[name] = Part(name, kind, entries)
    return {name: _with_base(part, parts) for name, part in parts.items()}


def reachable(parts: Mapping[str, Part], root: str, flavor: str) -> list[Part]:
    """Return the parts that a request can pass through. One that is not defined has no entries."""
    found = [parts[root]]
    seen = {(root, "")}
    for part in found:  # the loop appends to it
        is_by_flavor = part.factory.endswith(":pipeline_factory")
        for key, value in part.entries.items():
            if key.startswith("/") or key in _LISTS or (is_by_flavor and key == (flavor or "default")):
                mount = key.rstrip("/") if key.startswith("/") else ""
                for name in value.split():
                    if (name, mount) not in seen:
                        seen.add((name, mount))
                        found.append(replace(parts.get(name, Part(name, "", {})), mount=part.mount + mount))
    return found


def _names_factory(key: str) -> bool:
    return key == "use" or key.startswith("paste.")


def _value(parser: configparser.ConfigParser, section: str, key: str, variables: Mapping[str, str]) -> str:
    try:
        return parser.get(section, key, vars=variables)
    except configparser.InterpolationError:  # a percent sign that begins no variable
        return variables[key]


def _with_base(part: Part, parts: Mapping[str, Part]) -> Part:
    """Resolve `use = NAME`, by which a section takes over another."""
    for _ in parts:  # no further, since they may name each other
        if (base := parts.get(part.entries.get("use", ""))) is None:
            break
        own = {key: value for key, value in part.entries.items() if key != "use"}
        part = replace(part, entries={**base.entries, **own})
    return part
