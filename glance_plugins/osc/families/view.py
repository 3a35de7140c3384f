"""How one family is shown."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from glance_plugins.osc.terminal import cell, is_for_programs

Fields = tuple[list[str], list[Any]]

_FIELDS = (
    *("name", "owner", "current", "visibility", "promote", "keep", "keep_days", "source", "checking"),
    *("last_check", "last_success", "last_error", "next_check", "created_at", "updated_at", "file", "builds"),
)


def fields(arguments: Namespace, family: Mapping[str, Any], **more: object) -> Fields:
    shown = {name: family.get(name) for name in _FIELDS} | more
    if not is_for_programs(arguments):
        shown["builds"] = list(map(_build, family.get("builds") or []))
        if isinstance(keys := (family.get("source") or {}).get("keys"), list):
            shown["source"] = family["source"] | {"keys": f"({len(keys)}, shown by -f json)"}
    return list(shown), [cell(arguments, value) for value in shown.values()]


def _build(build: Mapping[str, Any]) -> str:
    words = [build.get(key) for key in ("id", "created_at", "state", "status", "version")]
    return " ".join([*map(str, filter(None, words)), *(flag for flag in ("protected", "expired") if build.get(flag))])
