"""Finding plugins by their entry points."""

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
        raise ConfigError(f"no plugin {name!r} is installed in {group}; there is: {', '.join(installed)}")
    manager: NamedExtensionManager[Any] = NamedExtensionManager(group, [name], on_load_failure_callback=refuse)
    if len({extension.entry_point_target for extension in manager}) > 1:
        raise ConfigError(f"more than one installed distribution offers plugin {name} of {group}")
    return manager[name].plugin
