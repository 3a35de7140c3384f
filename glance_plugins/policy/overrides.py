"""The operator's policy files: where they are, whether they have changed, and what they say."""

import json
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import yaml
from oslo_policy import opts

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.policy import language

SECTION = "oslo_policy"
OPTS = opts.list_opts()[0][1]
_DEFAULT_FILE, _DEFAULT_FOLDER = "policy.yaml", "policy.d"  # these alone may be absent

Stamp = tuple[str, tuple[int, int, int] | str]  # a path; its inode, size and modification time, or why it has none


class Overrides:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self.options = context.options(OPTS, SECTION)
        names = [self.options.policy_file, *self.options.policy_dirs]
        self._file_places, *self._folder_places = (context.places(name) if name else [] for name in names)
        self._is_file_named = self.options.policy_file != _DEFAULT_FILE
        self._are_folders_named = [name != _DEFAULT_FOLDER for name in self.options.policy_dirs]

    def stamps(self) -> list[Stamp]:
        """Identify the files that exist or ought to, in the order in which they apply. Runs for every decision."""
        stamps = _stamped(_chosen(self._file_places, is_named=self._is_file_named))
        for places, is_named in zip(self._folder_places, self._are_folders_named, strict=True):
            for folder in _chosen(places, is_named=is_named):
                try:
                    entries = [each for each in os.scandir(folder) if _holds_rules(each)]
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


def _chosen(places: Sequence[str], *, is_named: bool) -> Sequence[str]:
    """Return the first place that has an entry, even a broken link. What the operator named is missed, not skipped."""
    existing = ([place] for place in places if os.access(place, os.F_OK, follow_symlinks=False))
    return next(existing, places[:1] if is_named else [])


def _holds_rules(entry: os.DirEntry[str]) -> bool:
    return entry.name[0] != "." and (entry.is_file() or (entry.is_symlink() and not entry.is_dir()))


def _parsed(path: str, text: str) -> dict[str, Any]:
    try:
        try:
            # First, because YAML refuses JSON that is indented with tabs.
            document = json.loads(text, object_pairs_hook=partial(_each_once, path))
        except ValueError:
            document = yaml.safe_load(text)
            if isinstance(top := yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
                _each_once(path, [(name.value, _plain(check)) for name, check in top.value])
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


def _each_once(path: str, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a rule that one file gives two checks. Parsers keep the last, and the first may be the stricter."""
    rules: dict[str, Any] = {}
    for name, check in pairs:
        if rules.setdefault(name, check) != check:
            raise ConfigError(f"{path}: rule {name[:100]!r} is given twice, with different checks; keep one")
    return rules


def _plain(node: yaml.Node, depth: int = 2) -> object:
    """Return a check as text or lists. Deeper nesting is refused later, and aliases could make it endless."""
    if isinstance(node, yaml.SequenceNode) and depth:
        return [_plain(each, depth - 1) for each in node.value]
    return node.value if isinstance(node, yaml.ScalarNode) else None


def _is_list_form(check: object) -> bool:
    """Return whether a check has the oldest syntax: a list of alternatives, each a check or a list of checks."""
    return isinstance(check, list) and all(
        isinstance(each, str) or (isinstance(each, list) and all(isinstance(part, str) for part in each))
        for each in check
    )
