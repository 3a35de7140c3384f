"""oslo.messaging's notifier, on this service's own config."""

import sys
from collections.abc import Iterator, Set
from contextlib import contextmanager
from importlib.metadata import entry_points

import oslo_messaging
from oslo_config import cfg
from oslo_messaging import opts

from glance_core import PluginContext
from glance_core.errors import ConfigError, one_line
from glance_plugins.notifications.outbox import Send
from glance_plugins.notifications.payloads import Notification


class Messaging:
    def __init__(self, context: PluginContext, section: str, drivers: Set[str], publisher_id: str) -> None:
        self._conf, self._publisher_id = context.conf, publisher_id
        known = entry_points(group="oslo.messaging.notify.drivers").names
        if unknown := sorted(drivers - known):  # the library would skip it in silence
            raise context.bad_option("driver", f"{unknown[0]!r} is not one of {', '.join(sorted(known))}", section)
        listed = dict(opts.list_opts())
        context.options([opt for opt in listed[None] if opt.dest in ("transport_url", "control_exchange")], "DEFAULT")
        options = context.options(listed[section], section)
        # The rabbit driver takes -1 for "for ever" once it is connected, but for "never" until then.
        self._retry = sys.maxsize if options.retry is None or options.retry < 0 else options.retry
        self._conf.set_default("control_exchange", "glance")
        self._check_transport(context, section if options.transport_url else "DEFAULT")

    @contextmanager
    def connected(self) -> Iterator[Send]:
        """Yield a function that sends a notification. It connects to the broker, and reconnects, as it needs to."""
        transport = oslo_messaging.get_notification_transport(self._conf)
        try:
            notifier = oslo_messaging.Notifier(transport, publisher_id=self._publisher_id, retry=self._retry)

            def send(notification: Notification) -> None:
                notify = notifier.error if notification.is_error else notifier.info
                notify({}, notification.event_type, notification.payload)  # no context: it would hold the token

            yield send
        finally:
            transport.cleanup()

    def _check_transport(self, context: PluginContext, url_section: str) -> None:
        try:
            with self.connected():
                pass
        except oslo_messaging.MessagingException as error:
            # Not the library's text, which can quote the password.
            cause = f"names no installed transport, or does not suit it ({type(error).__name__})"
            raise context.bad_option("transport_url", cause, url_section) from None
        except ValueError as error:
            if isinstance(error, cfg.Error):
                raise ConfigError(one_line(error)) from None
            raise context.bad_option("transport_url", "is not a valid URL", url_section) from None
