"""Finding plugins by their entry points, making them, and closing them with their service."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from difflib import get_close_matches
from typing import Any, TypeVar

from stevedore import NamedExtensionManager

from glance_core.errors import ConfigError, GlanceError
from glance_core.ports.policy import Rule, RuleList
from glance_core.runtime import plugin_checks

PUBLIC_GROUPS = (
    "glance_core.stores",
    "glance_core.import_methods",
    "glance_core.import_steps",
    "glance_core.inspectors",
    "glance_core.policy_engines",
    "glance_core.upgrade_runners",
    "glance_core.migrations",
    "glance_core.hooks",
    "glance_core.policy_rules",
    "glance_core.commands",
    "glance_wsgi.authenticators",
    "glance_wsgi.routes",
    "glance_wsgi.middleware",
    "glance_families.sources",
    "glance_k8s.backends",
)
# A plugin that hosts a group names its Protocol here, under the group's name, since the core cannot import it.
HOSTED_PORTS = "glance_core.hosted_ports"
PRIVATE_GROUPS = (
    "glance_core.repositories",
    "glance_core.staging_stores",
    "glance_core.upgrade_checks",
    HOSTED_PORTS,
)

Resource = TypeVar("Resource")


class Loader:
    """Makes one service's plugins, and closes them. `unpackaged` has factories, by group and name, from tests."""

    def __init__(self, unpackaged: Mapping[str, Mapping[str, Callable[..., object]]] | None = None) -> None:
        self._unpackaged, self._cleanup = unpackaged or {}, ExitStack()
        self.shared: dict[object, Any] = {}  # by factory

    def another(self) -> "Loader":
        """Return a loader for a second service with the same plugins."""
        return Loader(self._unpackaged)

    def names(self, group: str) -> list[str]:
        return sorted({*names(group), *self._unpackaged.get(group, ())})

    def factory(self, group: str, name: str) -> Any:
        return self._unpackaged.get(group, {}).get(name) or factory(group, name)

    def make(self, group: str, name: str, context: object) -> Any:
        """Call a plugin's factory. Raise `ConfigError` if that fails, or the plugin does not fit its port."""
        make_plugin = self.factory(group, name)
        try:
            plugin = self.own(make_plugin(context))
            if group == "glance_core.policy_rules" and plugin is not None:
                plugin = _as_rules(group, name, plugin)
        except GlanceError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"plugin {name} of {group} failed to start: {error!r}") from error
        hosted_port = factory(HOSTED_PORTS, group) if group in names(HOSTED_PORTS) else None
        if fault := plugin_checks.fault(group, plugin, hosted_port):
            raise ConfigError(f"plugin {name} of {group} {fault}")
        return plugin

    def own(self, resource: Resource) -> Resource:
        """Have the resource closed with the service, if it has a `close` method."""
        if callable(close := getattr(resource, "close", None)):
            self._cleanup.callback(close)
        return resource

    def close(self) -> None:
        self._cleanup.close()


def _as_rules(group: str, name: str, returned: object) -> RuleList:
    if isinstance(returned, Iterable):
        rules = RuleList(name, returned)
        if all(isinstance(each, Rule) for each in rules):
            return rules
    raise ConfigError(f"plugin {name} of {group} must return a list of glance_core.ports.Rule")


def names(group: str) -> list[str]:
    """List the installed plugins of a group, without importing them."""
    manager: NamedExtensionManager[Any] = NamedExtensionManager(group, [])
    return sorted(set(manager.entry_points_names()))


def factory(group: str, name: str) -> Any:
    """Import one plugin's factory, or raise `ConfigError`. Left alone, stevedore would only log the failure."""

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
    """Return ` (did you mean 'this'?)`, or nothing if no candidate is near."""
    by_folded = {each.lower(): each for each in candidates}
    nearest = get_close_matches(name.lower()[:100], by_folded, n=1, cutoff=0.5)
    return f" (did you mean {by_folded[nearest[0]]!r}?)" if nearest else ""
