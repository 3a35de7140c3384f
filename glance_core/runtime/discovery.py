"""Finding plugins by their entry points."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from stevedore import NamedExtensionManager

from glance_core.errors import ConfigError

PUBLIC_GROUPS = (
    "glance_core.stores",
    "glance_core.import_methods",
    "glance_core.import_steps",
    "glance_core.inspectors",
    "glance_core.policy_engines",
    "glance_core.upgrade_runners",
    "glance_core.migrations",
    "glance_core.hooks",
    "glance_wsgi.routes",
    "glance_wsgi.middleware",
    "glance_k8s.backends",
)
PRIVATE_GROUPS = ("glance_core.commands", "glance_core.repositories", "glance_core.upgrade_checks")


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
    offer = sorted(installed)
    there_is = ", ".join(offer) or "none"
    return f"no plugin {name[:100]!r} is installed in {group}{suggestion(name, offer)}; there is: {there_is}"


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """` (did you mean 'this'?)`, or nothing if no candidate is near."""
    by_folded = {each.lower(): each for each in candidates}
    nearest = get_close_matches(name.lower()[:100], by_folded, n=1, cutoff=0.5)
    return f" (did you mean {by_folded[nearest[0]]!r}?)" if nearest else ""
