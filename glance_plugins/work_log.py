"""The `work_log` hooks: a line in the log for each slow call to a store, and for each recovery."""

from oslo_config import cfg

from glance_core import PluginContext, get_logger
from glance_core.ports import hookimpl

LOG = get_logger(__name__)

OPTS = [
    cfg.FloatOpt(
        "slow_store_call_seconds",
        default=30.0,
        min=0,
        help="Log a warning for each call to a store that takes longer than this. 0 logs every call.",
    )
]


class WorkLog:
    def __init__(self, context: PluginContext) -> None:
        self._slow_seconds: float = context.options(OPTS).slow_store_call_seconds

    @hookimpl
    def on_store_call(self, store: str, operation: str, seconds: float, error: Exception | None) -> None:
        if seconds >= self._slow_seconds:
            outcome = f", and failed with {type(error).__name__}" if error else ""
            LOG.warning("Store %s took %.1f s to %s%s", store, seconds, operation, outcome)

    @hookimpl
    def on_recovery(self, work: str, image_id: str | None, error: Exception | None) -> None:
        if error is None:  # the core logs a failure itself, whichever plugins are on
            LOG.warning("Recovered the %s of image %s, whose lease had run out", work, image_id)
