"""Checking at start-up that a plugin's function can be called as the server will call it."""

import inspect
from collections.abc import Sequence


def call_fault(function: object, positional: Sequence[str], named: Sequence[str] = ()) -> str | None:
    """Say why a call with these arguments would not work, as the end of a sentence. Return None if it would."""
    if not callable(function):
        return "cannot be called"
    for each in (function, type(function).__call__):
        if inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each):
            return "is async, and would never be awaited"
        if inspect.isgeneratorfunction(each):
            return "yields, so its body would never run"
    try:
        inspect.signature(function, follow_wrapped=False).bind(*positional, **dict.fromkeys(named))
    except TypeError as error:
        return f"must take ({', '.join([*positional, *named])}): {error}"
    except ValueError:  # some built-in functions have no signature
        pass
    return None
