"""`glance.monitor`: how plugins and frontends tell the hooks what they measure."""

from collections.abc import Iterable

from glance_core.errors import ConfigError, quoted
from glance_core.ports import AnsweredRequest, Series
from glance_core.runtime.hooks import Hooks


class Monitor:
    """Passes measurements to whichever plugins listen. With none, that does nothing."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    def record(self, series: Series, *labels: str, value: float = 1) -> None:
        """Add to a counter or a gauge, or give a histogram an observation. It has a value for each label."""
        self._hooks.tell("on_record", series=series, labels=labels, value=value)

    def series(self) -> list[Series]:
        """Ask the plugins for their series. It is for a plugin that exports them, once all the hooks are made."""
        found: dict[str, Series] = {}
        for answer in self._hooks.ask_at_start("metric_series"):
            for each in answer if isinstance(answer, Iterable) else [answer]:
                if not isinstance(each, Series):
                    raise ConfigError(f"a plugin's metric_series must return a list of Series; it has {quoted(each)}")
                if found.setdefault(each.name, each) is not each:
                    raise ConfigError(f"two metric series have the name {each.name}")
        return list(found.values())

    def is_heard(self, listener: str) -> bool:
        """Return whether any plugin has this `on_` hook, so that a frontend can spare itself the measuring."""
        return self._hooks.is_heard(listener)

    def report_serving(self, route: str | None, change: int) -> None:
        """Tell the hook `on_serving` that a request has begun (1) or ended (-1). It is for frontends."""
        self._hooks.tell("on_serving", route=route, change=change)

    def report_request_end(self, request: AnsweredRequest) -> None:
        """Tell the hook `on_request_end` that an answer has been sent. It is for frontends."""
        self._hooks.tell("on_request_end", request=request)
