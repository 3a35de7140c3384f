"""Prometheus metrics, on a port of their own. While no port is set, nothing else of this package is imported."""

from typing import TYPE_CHECKING

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError

if TYPE_CHECKING:
    from glance_plugins.metrics.hooks import MetricsHooks

__all__ = ["factory", "open_port"]

SECTION = "metrics"
OPTS: list[cfg.Opt] = [
    cfg.HostAddressOpt(
        "bind_host", default="127.0.0.1", help="The address on which /metrics is served. It asks for no token."
    ),
    cfg.PortOpt("bind_port", min=1, help="The port on which /metrics is served. Without one, there are no metrics."),
    cfg.StrOpt(
        "counters_dir",
        help="A folder of this server's own, on a local disk, in which its workers keep their counts. "
        "The default is one in the temporary folder, named after the address and the port.",
    ),
    cfg.FloatOpt(
        "cache_seconds",
        default=30.0,
        min=0,
        max=3600,
        help="How long a worker keeps the values that it reads from the database and the stores.",
    ),
]


def factory(context: PluginContext) -> "MetricsHooks | None":
    if context.options(OPTS, SECTION).bind_port is None:
        return None
    from glance_plugins.metrics.hooks import MetricsHooks

    hooks = context.shared(MetricsHooks)
    hooks.are_turned_on = True
    return hooks


def open_port(context: PluginContext) -> None:
    """Begin to count, and listen. It stands among the routes, which only a server loads, and adds none to the API."""
    options = context.options(OPTS, SECTION)
    if options.bind_port is None:
        return
    from glance_plugins.metrics.hooks import MetricsHooks

    if not (hooks := context.shared(MetricsHooks)).are_turned_on or hooks.exporter:
        return
    try:
        from glance_plugins.metrics.exporter import Exporter
    except ImportError as error:
        raise ConfigError(f"[{SECTION}] bind_port needs {error.name}: install glance-core[metrics]") from None
    hooks.exporter = Exporter(context, options, SECTION)
