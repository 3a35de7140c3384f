"""The operator's policy files: where they are, whether they have changed, and what they say."""

import json
import os
from collections.abc import Sequence
from typing import Any

import yaml
from oslo_policy import opts

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.policy import language

SECTION = "oslo_policy"
OPTS = opts.list_opts()[0][1]

Stamp = tuple[str, tuple[int, int, int] | str]  # a path; its inode, size and modification time, or why it has none


class Overrides:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self.options = context.options(OPTS, SECTION)
        names = [self.options.policy_file, *self.options.policy_dirs]
        self._file_places, *self._folder_places = (context.places(name) if name else [] for name in names)

    def stamps(self) -> list[Stamp]:
        """Identify the files that now exist, in the order in which they apply. Runs for every decision."""
        stamps = _stamped(_first_existing(self._file_places))
        for places in self._folder_places:
            for folder in _first_existing(places):
                try:
                    entries = [each for each in os.scandir(folder) if each.is_file() and each.name[0] != "."]
                except OSError as error:
                    stamps.append((folder, str(error.strerror)))
                else:
                    stamps += _stamped(sorted(each.path for each in entries))
        return stamps

    def read(self, stamps: Sequence[Stamp]) -> dict[str, Any]:
        rules: dict[str, Any] = {}
        for path, state in stamps:
            if isinstance(state, str):
                raise ConfigError(f"{path} cannot be read, so its rules would not apply: {state}")
            rules |= _parsed(path, self._context.read_text(path))
        return rules


def _stamped(paths: Sequence[str]) -> list[Stamp]:
    stamps: list[Stamp] = []
    for path in paths:
        try:
            status = os.stat(path)
        except OSError as error:
            stamps.append((path, str(error.strerror)))
        else:
            stamps.append((path, (status.st_ino, status.st_size, status.st_mtime_ns)))
    return stamps


def _first_existing(places: Sequence[str]) -> list[str]:
    return next(([place] for place in places if os.access(place, os.F_OK)), [])


def _parsed(path: str, text: str) -> dict[str, Any]:
    try:
        try:
            document = json.loads(text)  # first, because YAML refuses JSON that is indented with tabs
        except ValueError:
            document = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(f"{path}: {line}neither YAML nor JSON: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ConfigError(f"{path}: neither YAML nor JSON, or nested too deeply") from None
    if document is None:
        return {}
    if not isinstance(document, dict):
        raise ConfigError(f'{path}: must map rule names to checks, as in "get_image": "role:reader"')
    for name, check in document.items():
        # An unquoted ! reads as null, which oslo.policy would take for "anyone".
        if not isinstance(name, str) or not (isinstance(check, str) or _is_list_form(check)):
            raise ConfigError(f"{path}: the check of rule {name!r} must be a string, in quotes")
        if not language.parses(check):
            raise ConfigError(f"{path}: the check of rule {name!r} is not in the policy language")
    return document


def _is_list_form(check: object) -> bool:
    """Return whether a check has the oldest syntax: a list of alternatives, each a check or a list of checks."""
    return isinstance(check, list) and all(
        isinstance(each, str) or (isinstance(each, list) and all(isinstance(part, str) for part in each))
        for each in check
    )
