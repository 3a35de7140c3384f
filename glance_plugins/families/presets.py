"""Presets: the sources of well-known distributions, by name."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from importlib import resources
from typing import Any

from glance_core.errors import Invalid, quoted


def names() -> list[str]:
    return list(_presets())


def expanded(source: Mapping[str, object]) -> dict[str, object]:
    """Return the source with its `preset` spelt out, on its `mirror` if it has one. Its other keys win."""
    given = dict(source)
    if "preset" not in given:
        return given
    name, mirror = given.pop("preset"), given.pop("mirror", None)
    if not isinstance(name, str):
        raise Invalid(f"A preset must be one of: {', '.join(names())}.")
    if name not in _presets():
        nearest = "".join(f" Did you mean {each}?" for each in get_close_matches(name.lower()[:100], names(), 1))
        raise Invalid(f"There is no preset {quoted(name)}.{nearest} There is: {', '.join(names())}.")
    if mirror is not None and not (isinstance(mirror, str) and re.fullmatch(r"(?i)\s*https?://[^?#\s]+\s*", mirror)):
        raise Invalid("A preset's mirror must be an http or https URL, with no query and no fragment.")
    properties = given.pop("properties", None)
    if not isinstance(properties, Mapping | None):
        raise Invalid("The source's properties must be an object.")
    preset = dict(_presets()[name])
    base, path = preset.pop("base"), preset.pop("path")
    url = f"{(mirror or base).strip().rstrip('/')}/{path}"
    return {**preset, "url": url, **given, "properties": {**preset["properties"], **(properties or {})}}


@cache
def _presets() -> dict[str, dict[str, Any]]:
    """Return each release's preset. In the file, a distribution's `source` has `{words}` that its releases fill in."""
    data = json.loads(resources.files(__package__).joinpath("presets.json").read_bytes())
    presets = {}
    for distribution in data["distributions"]:
        for release in distribution["releases"]:
            preset = _filled(distribution["source"], release)
            preset["properties"] = data["properties"] | preset["properties"]
            presets[distribution["name"].format_map(release)] = preset
    return presets


def _filled(template: Any, words: Mapping[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(value, words) for key, value in template.items()}
    return template.format_map(words) if isinstance(template, str) else template
