"""`glance.readiness()`: whether the database, the default store and what plugins add can be used now."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial

from oslo_config import cfg

from glance_core.errors import ConfigError, GlanceError, Unavailable, one_line, quoted
from glance_core.log import get_logger
from glance_core.ports import Access, ChecksReadiness, Listable
from glance_core.runtime.probe import Probe
from glance_core.work.call import Call

LOG = get_logger(__name__)

SECTION = "readiness"
OPTS = [
    cfg.FloatOpt(
        "cache_seconds", default=5.0, min=0, max=3600, help="How long a process keeps each part's last verdict."
    ),
    cfg.FloatOpt(
        "timeout_seconds", default=3.0, min=0.01, max=3600, help="A part that takes longer to answer is not ready."
    ),
]


class Readiness:
    """The parts, each with a probe of its own, so that one that hangs hides no other."""

    def __init__(self, call: Call) -> None:
        options = call.assembly.context.options(OPTS, SECTION)
        self._seconds: float = options.timeout_seconds
        self._logged: dict[str, str | None] = {}
        checks: dict[str, Callable[[], None]] = {
            "database": call.repository.servers.check_writable,
            "store": partial(_check_default_store, call),
        }
        _add_checks_of_plugins(call, checks)
        self._probes = {
            part: Probe(partial(self._in_time, check), keep_seconds=options.cache_seconds, wait_seconds=self._seconds)
            for part, check in checks.items()
        }

    def causes(self) -> dict[str, str | None]:
        answers = {part: probe.start() for part, probe in self._probes.items()}
        return {part: self._cause(part, answer) for part, answer in answers.items()}

    def _in_time(self, check: Callable[[], object]) -> None:
        """Fail a check that passes late, or a part that is always slow would be ready every few seconds."""
        began = time.monotonic()
        if check() is not None:  # a False would otherwise pass
            raise Unavailable("Its check returned a value; a check fails by raising, and returns nothing.")
        if time.monotonic() - began > self._seconds:
            raise Unavailable(f"It did not answer within {self._seconds:g} s.")

    def _cause(self, part: str, answer: Callable[[], None]) -> str | None:
        """Return why the part cannot be used, and log that if it is news."""
        cause = detail = None
        try:
            answer()
        except GlanceError as error:
            cause, detail = str(error) or type(error).__name__, one_line(error)
        except Exception as error:  # only named, since its text may hold a secret
            cause = detail = f"An unexpected {type(error).__name__} occurred."
        before, self._logged[part] = self._logged.get(part), cause
        if cause and cause != before:
            LOG.error("Not ready: %s: %s", part, detail)
        elif before and not cause:
            LOG.warning("Ready again: %s", part)
        return cause


def _check_default_store(call: Call) -> None:
    store, request = call.stores.named(call.stores.default).driver, Access(caller=call.caller)
    if isinstance(store, ChecksReadiness):
        store.check_readiness(request)
    elif isinstance(store, Listable):
        store.find(str(uuid.UUID(int=0)), request)


def _add_checks_of_plugins(call: Call, checks: dict[str, Callable[[], None]]) -> None:
    for answer in call.hooks.ask_at_start("readiness_checks"):
        if not isinstance(answer, Mapping):
            raise ConfigError(f"a plugin's readiness_checks must return functions by name, not {quoted(answer)}")
        for part, check in answer.items():
            if not (isinstance(part, str) and re.fullmatch(r"[a-z][a-z0-9_.-]{0,63}", part) and callable(check)):
                raise ConfigError(f"the readiness check {quoted(part)} needs a lower-case name, and a function")
            if part in checks:
                raise ConfigError(f"two readiness checks have the name {part}")
            checks[part] = check
