"""Checking at start-up that a plugin fits its port. What its methods do is left to the contract suites."""

import inspect
from collections.abc import Callable
from typing import Any

from glance_core import ports
from glance_core.model.image import Status
from glance_core.ports.hooks import PROJECT

HOOKS = "glance_core.hooks"
PORTS: dict[str, type] = {
    "glance_core.stores": ports.Store,
    "glance_core.import_methods": ports.ImportMethod,
    "glance_core.import_steps": ports.ImportStep,
    "glance_core.inspectors": ports.Inspector,
    "glance_core.policy_engines": ports.PolicyEngine,
    "glance_core.upgrade_runners": ports.UpgradeRunner,
}
_STORE_FEATURES = (
    *(ports.Recoverable, ports.Listable, ports.Described),
    *(ports.ChecksLocations, ports.ChecksReadiness, ports.TellsFreeSpace),
)
_STARTS = (Status.QUEUED, Status.UPLOADING, Status.ACTIVE)


def members(port: type) -> list[str]:
    return [name for name in vars(port) if not name.startswith("_")]


def fault(group: str, plugin: Any, hosted_port: type | None = None) -> str | None:
    """Say what is wrong with the plugin, as the end of a sentence. Return None if it fits."""
    if group != HOOKS and group not in PORTS and not hosted_port:
        return None
    if isinstance(plugin, type):
        return f"has a factory that returns the class {plugin.__name__}, not an instance of it"
    if group == HOOKS:
        return next(filter(None, (_hook_fault(plugin, name) for name in members(ports.HookSpecs))), None)
    if plugin is None:
        return "has a factory that returns nothing"
    claimed = _claimed(hosted_port or PORTS[group], plugin)
    wanted = {name: port for port in claimed for name in members(port)}
    for name, port in wanted.items():
        if not hasattr(plugin, name):
            return f"is no {port.__name__}: it lacks {name}"
    for name, port in wanted.items():
        if inspect.isfunction(spec := getattr(port, name)) and (cause := _method_fault(getattr(plugin, name), spec)):
            return f"is no {port.__name__}: its {name} {cause}"
    if ports.ImportMethod in claimed and not any(plugin.starts_from is each for each in _STARTS):
        allowed = ", ".join(f"Status.{each.name}" for each in _STARTS)
        return f"is no ImportMethod: its starts_from is {plugin.starts_from!r}, not one of {allowed}"
    return None


def _claimed(port: type, plugin: object) -> list[type]:
    if port is not ports.Store:
        return [port]
    # Half of a writable store would pass for a read-only one.
    is_writable = any(hasattr(plugin, name) for name in members(ports.WritableStore))
    features = [each for each in _STORE_FEATURES if isinstance(plugin, each)]
    return [port, ports.WritableStore, *features] if is_writable else [port, *features]


def _method_fault(method: object, spec: Callable[..., object]) -> str | None:
    if not callable(method):
        return "is not a method"
    if _is_async(method):
        return "is async, and would never be awaited"
    arguments = list(inspect.signature(spec).parameters)[1:]
    try:
        inspect.signature(method, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return f"must take ({', '.join(arguments)})"
    except ValueError:  # some built-in functions have no signature
        pass
    return None


def _hook_fault(plugin: object, name: str) -> str | None:
    """Say why a hook would never run, or never get an argument. Such a veto would allow everything."""
    if not callable(method := getattr(plugin, name, None)):
        return None
    if (marks := getattr(method, f"{PROJECT}_impl", None)) is None:
        return f"has a method {name} without @hookimpl, which would never be called"
    if _is_async(method):
        return f"has an async hook {name}, which would never be awaited"
    is_wrapper = marks.get("wrapper") or marks.get("hookwrapper")
    if is_wrapper and name.startswith("on_"):
        return f"has a wrapper for {name}, which would never run: listeners are called one by one"
    if inspect.isgeneratorfunction(method) and not is_wrapper:
        return f"has a hook {name} that yields, so its body would never run"
    offered = inspect.signature(getattr(ports.HookSpecs, name)).parameters
    for each in inspect.signature(method).parameters.values():
        if each.name in offered and (each.default is not each.empty or each.kind is each.KEYWORD_ONLY):
            return f"has a hook {name} that would never get {each.name}: make it positional, with no default"
    return None


def _is_async(method: object) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
