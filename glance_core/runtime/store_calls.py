"""The one wrapper around every store, which reports its calls to the hook `on_store_call`."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, cast

from glance_core.ports import Store
from glance_core.runtime.hooks import Hooks

Report = Callable[..., None]

_OF_A_STORE = ("open", "stat", "create", "delete", "abandon", "find", "identity", "discard")
_OF_A_RESULT = {"open": ("read",), "create": ("write", "commit", "abort")}
# They are not calls to the backend, or only begin one, or only watch it. A feature is present only if its member is.
_UNTIMED = (
    "owns",
    "entries",
    "describe",
    "check_location",
    "fileno",
    "check_readiness",
    "free_bytes",
    "memory_per_write",
)


def observed(driver: Store, store_id: str, hooks: Hooks) -> Store:
    """Return a store that has the driver's features, and reports each call of it, its readers and its writers."""
    return cast(Store, _Observed(driver, _OF_A_STORE, partial(hooks.tell, "on_store_call", store=store_id)))


class _Observed:
    def __init__(self, target: object, operations: Collection[str], report: Report) -> None:
        self._target = target
        # Real attributes, because from Python 3.12 on a check for a Protocol ignores __getattr__.
        vars(self).update({name: getattr(target, name) for name in _UNTIMED if hasattr(target, name)})
        vars(self).update({name: partial(_call, target, name, report) for name in operations if hasattr(target, name)})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


def _call(target: object, operation: str, report: Report, *arguments: Any) -> Any:
    began = time.perf_counter()
    try:
        result = getattr(target, operation)(*arguments)
    except Exception as error:
        report(operation=operation, seconds=time.perf_counter() - began, size=0, error=error)
        raise
    size = len(result) if operation == "read" else len(arguments[0]) if operation == "write" else 0
    report(operation=operation, seconds=time.perf_counter() - began, size=size, error=None)
    return _Observed(result, _OF_A_RESULT[operation], report) if operation in _OF_A_RESULT else result
