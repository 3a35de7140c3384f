"""Finding plugins by their entry points."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from stevedore import NamedExtensionManager

from glance_core.errors import ConfigError


def names(group: str) -> list[str]:
    """The installed plugins of a group. None of them is imported."""
    manager: NamedExtensionManager[Any] = NamedExtensionManager(group, [])
    return sorted(set(manager.entry_points_names()))


def factory(group: str, name: str) -> Any:
    """Import one plugin. Left alone, stevedore would only log one that is missing or broken."""

    def refuse(manager: object, entry_point: object, error: BaseException) -> None:
        raise ConfigError(f"plugin {name} of {group} cannot be imported: {error!r}") from error

    if name not in (installed := names(group)):
        raise ConfigError(not_installed(group, name, installed))
    manager: NamedExtensionManager[Any] = NamedExtensionManager(group, [name], on_load_failure_callback=refuse)
    if len({extension.entry_point_target for extension in manager}) > 1:
        raise ConfigError(f"more than one installed distribution offers plugin {name} of {group}")
    return manager[name].plugin


def not_installed(group: str, name: str, installed: Iterable[str]) -> str:
    """Say that there is no such plugin, and which one may be meant."""
    by_folded = {each.lower(): each for each in sorted(installed)}
    wanted = name.lower()[:100]
    nearest = get_close_matches(wanted, by_folded, n=1, cutoff=0.5)
    hint = f" (did you mean {by_folded[nearest[0]]!r}?)" if nearest else ""
    offer = ", ".join(by_folded.values()) or "none"
    return f"no plugin {name[:100]!r} is installed in {group}{hint}; there is: {offer}"
