"""A service in a folder, with plugins that need not be installed."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from glance_core.runtime import discovery, local
from glance_core.runtime.config import Config
from glance_core.runtime.context import Factory, PluginContext

Sections = Mapping[str, Mapping[str, object]]
Plugins = Mapping[str, Mapping[str, Factory]]

_NOT_OF_A_SERVICE = ("glance_core.commands", "glance_k8s.backends")
GROUPS = {group.partition(".")[2]: group for group in discovery.PUBLIC_GROUPS if group not in _NOT_OF_A_SERVICE}
_FOR_ALL = ("hooks", "migrations", "policy_rules", "routes", "middleware")


def context_in(folder: Path, config: Sections, plugins: Plugins) -> PluginContext:
    """Return a context as local mode has, but with a server's defaults. `config` may name any database and stores."""
    if unknown := sorted(plugins.keys() - GROUPS.keys()):
        raise TypeError(f"{unknown[0]} is no kind of plugin; there is: {', '.join(GROUPS)}")
    sections = _turning_on(plugins)
    for section, options in config.items():
        sections[section] = {**sections.get(section, {}), **options}
    fixed = {key: value for key, value in local.prepare(folder).items() if key[1] not in sections.get(key[0], ())}
    (folder / "glance-api.conf").write_text(_as_text(sections), encoding="utf-8")
    unpackaged = {GROUPS[kind]: _once_each(kind, factories) for kind, factories in plugins.items()}
    return PluginContext(Config.read([folder]).with_fixed(fixed), discovery.Loader(unpackaged))


def _turning_on(plugins: Plugins) -> dict[str, dict[str, object]]:
    sections: dict[str, dict[str, Any]] = {"DEFAULT": {}, "plugins": {}, "paste_deploy": {"flavor": "trusted-auth"}}
    if stores := list(plugins.get("stores", ())):
        pairs = [*(f"{name}:{name}" for name in stores), f"{local.STORE}:file"]
        sections["DEFAULT"]["enabled_backends"] = ",".join(pairs)
        sections["glance_store"] = {"default_backend": stores[0]}
    if methods := plugins.get("import_methods"):
        names = dict.fromkeys([*methods, "glance-direct", "web-download", "copy-image"])
        sections["DEFAULT"]["enabled_import_methods"] = f"[{','.join(names)}]"
    if authenticators := plugins.get("authenticators"):
        sections["paste_deploy"]["flavor"] = ",".join(authenticators)
    if steps := plugins.get("import_steps"):
        sections["image_import_opts"] = {"image_import_plugins": f"[{','.join(steps)}]"}
    for kind in ("inspectors", "policy_engines", "upgrade_runners"):
        if plugins.get(kind):
            sections["plugins"][kind.removesuffix("s")] = next(iter(plugins[kind]))
    return sections


def _once_each(kind: str, factories: Mapping[str, Factory]) -> Mapping[str, Factory]:
    """Give each factory the name under which it is installed, if it is. Under two names it would run twice."""
    if kind not in _FOR_ALL:
        return factories
    installed = {(each.module, each.attr): each.name for each in metadata.entry_points(group=GROUPS[kind])}
    return {
        installed.get((getattr(factory, "__module__", ""), getattr(factory, "__qualname__", "")), name): factory
        for name, factory in factories.items()
    }


def _as_text(sections: Sections) -> str:
    lines = []
    for section, options in sections.items():
        lines.append(f"[{section}]")
        lines += [f"{name} = {value}".replace("$", "$$").replace("\n", "\n  ") for name, value in options.items()]
    return "\n".join(lines) + "\n"
