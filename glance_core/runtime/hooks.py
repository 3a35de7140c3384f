"""Calling the hook plugins: vetoes fail closed, and listeners never fail."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pluggy

from glance_core.errors import ConfigError, GlanceError, Unavailable
from glance_core.log import get_logger
from glance_core.ports.hooks import PROJECT, HookSpecs

LOG = get_logger(__name__)
GROUP = "glance_core.hooks"


class Hooks:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(HookSpecs)
        self._listeners: dict[str, Sequence[pluggy.HookImpl]] = {}
        self.are_registered = False

    def register(self, plugins: Iterable[object]) -> None:
        try:
            for plugin in plugins:
                self._manager.register(plugin)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise ConfigError(" ".join(str(error).split())) from None
        for hook in (name for name in vars(HookSpecs) if name.startswith("on_")):
            self._listeners[hook] = getattr(self._manager.hook, hook).get_hookimpls()[::-1]  # pluggy calls from the end
        self.are_registered = True

    def call(self, hook: str, **arguments: object) -> Any:
        """Return a list of the answers that are not None; for a hook that wants the first, that one or None."""
        return getattr(self._manager.hook, hook)(**arguments)

    def ask(self, hook: str, **arguments: object) -> Any:
        """Call a hook for a request, which any error of a plugin then refuses."""
        with failing_closed(hook):
            answers = self.call(hook, **arguments)
        if answers and hook.startswith("check_"):  # a False would otherwise allow the request
            error = Unavailable(f"A plugin's {hook} returned a value; a veto refuses by raising, and returns nothing.")
            vetoes = (each.function.__qualname__ for each in getattr(self._manager.hook, hook).get_hookimpls())
            error.add_note(f"It is among: {', '.join(vetoes)}.")
            raise error
        return answers

    def ask_at_start(self, hook: str) -> list[Any]:
        """Call a hook that asks what the plugins bring. Any error of theirs stops start-up."""
        try:
            return list(self.call(hook))
        except GlanceError:
            raise
        except Exception as error:
            raise ConfigError(f"a plugin's {hook} failed: {error!r}") from error

    def is_heard(self, hook: str) -> bool:
        return bool(self._listeners.get(hook))

    def tell(self, hook: str, **arguments: object) -> None:
        """Call every listener, and log its errors. pluggy itself would skip the others when one raises."""
        for listener in self._listeners.get(hook, ()):
            try:
                listener.function(*[arguments[name] for name in listener.argnames])
            except Exception:
                LOG.exception("%s failed in %s", type(listener.plugin).__name__, hook)


@contextmanager
def failing_closed(hook: str) -> Iterator[None]:
    """Turn a plugin's unexpected error into `Unavailable`, and log it."""
    try:
        yield
    except GlanceError:
        raise
    except Exception as error:
        LOG.exception("A plugin failed in %s", hook)
        raise Unavailable(f"A plugin failed in {hook} ({type(error).__name__}); see the service's log.") from error
