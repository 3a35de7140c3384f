"""Glance's notifications, sent through oslo.messaging."""

from collections.abc import Collection

from oslo_config import cfg

from glance_core import Glance, PluginContext
from glance_core.errors import ConfigError
from glance_core.ports import Event, Series, hookimpl
from glance_plugins.notifications.outbox import Outbox
from glance_plugins.notifications.payloads import notification

__all__ = ["factory"]

SECTION = "oslo_messaging_notifications"
OPTS: list[cfg.Opt] = [
    cfg.StrOpt("default_publisher_id", default="image.localhost", help="The publisher_id of every notification."),
    cfg.ListOpt(
        "disabled_notifications",
        default=[],
        help="Event types that are not sent, such as image.send, or whole groups, such as image.member or task.",
    ),
    cfg.IntOpt(
        "notification_queue_size",
        default=10_000,
        min=1,
        help="Notifications that may wait for the broker in one process. Later ones are dropped.",
    ),
    cfg.FloatOpt(
        "notification_flush_timeout",
        default=5,
        min=0,
        max=3600,
        help="Seconds that a stopping process waits for the broker to take its last notifications.",
    ),
]
_DRIVERS = cfg.MultiStrOpt("driver", default=[])
DROPPED = Series("glance_notifications_dropped_total", "Notifications that never reached the broker.", kind="counter")


class Notifications:
    def __init__(self, outbox: Outbox, disabled: Collection[str]) -> None:
        self._outbox = outbox
        self._disabled = tuple(f"{name}." for name in disabled)

    @hookimpl
    def on_event(self, event: Event) -> None:
        if not f"{event.name}.".startswith(self._disabled):
            self._outbox.put(notification(event))

    @hookimpl
    def metric_series(self) -> list[Series]:
        return [DROPPED]

    def close(self) -> None:
        self._outbox.close()


def factory(context: PluginContext) -> Notifications | None:
    drivers = set(context.peek([_DRIVERS], SECTION).driver) - {"", "noop"}
    if not drivers:
        return None
    options = context.options(OPTS)
    try:
        from glance_plugins.notifications.messaging import Messaging
    except ImportError as error:
        raise ConfigError(f"[{SECTION}] driver needs {error.name}: install glance-core[messaging]") from None
    messaging = Messaging(context, SECTION, drivers, options.default_publisher_id)
    outbox = Outbox(
        messaging.connected,
        options.notification_queue_size,
        options.notification_flush_timeout,
        on_drop=lambda count: context.shared(Glance).monitor.record(DROPPED, value=count),
    )
    return Notifications(outbox, options.disabled_notifications)
