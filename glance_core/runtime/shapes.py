"""Seeing at start-up that a plugin has what its port asks for, and not in the middle of a request."""

from glance_core import ports
from glance_core.ports.hooks import PROJECT
from glance_core.runtime.discovery import suggestion

PORTS: dict[str, type] = {
    "glance_core.stores": ports.Store,
    "glance_core.import_methods": ports.ImportMethod,
    "glance_core.import_steps": ports.ImportStep,
    "glance_core.inspectors": ports.Inspector,
    "glance_core.policy_engines": ports.PolicyEngine,
    "glance_core.upgrade_runners": ports.UpgradeRunner,
}


def members(port: type) -> list[str]:
    return [name for name in vars(port) if not name.startswith("_")]


def fault(group: str, plugin: object) -> str | None:
    """What is wrong with the plugin, as the end of a sentence."""
    if group == "glance_core.hooks":
        return _unmarked_hook(plugin)
    if (port := PORTS.get(group)) is None:
        return None
    if plugin is None:
        return "has a factory that returns nothing"
    # Half of a writable store would pass for a read-only one.
    is_writable = port is ports.Store and any(hasattr(plugin, name) for name in members(ports.WritableStore))
    for each in (port, ports.WritableStore) if is_writable else (port,):
        for name in members(each):
            if not hasattr(plugin, name):
                others = {other for other in dir(plugin) if not other.startswith("_")}
                near = suggestion(name, others - {*members(port), *members(each)})
                return f"is no {each.__name__}: it lacks {name}{near.replace('did you mean', 'misspelt as')}"
    return None


def _unmarked_hook(plugin: object) -> str | None:
    """A veto that is never called would allow everything."""
    for name in members(ports.HookSpecs):
        if callable(method := getattr(plugin, name, None)) and not hasattr(method, f"{PROJECT}_impl"):
            return f"has a method {name} without @hookimpl, which would never be called"
    return None
