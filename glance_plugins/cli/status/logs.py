"""The check that the server can log where the config says."""

from collections.abc import Iterator
from importlib import import_module

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.ports.checks import Remark

_OPTS = [cfg.BoolOpt("use_journal"), cfg.StrOpt("log_config_append", deprecated_name="log_config")]


def check_logging(context: PluginContext) -> Iterator[Remark]:
    options = context.options(_OPTS)
    if options.use_journal and not options.log_config_append:  # that file replaces the other options
        try:
            import_module("systemd.journal")
        except ImportError:
            yield Remark.failure(
                "[DEFAULT] use_journal is on, and this environment lacks systemd's bindings, so the service would "
                "not start. Install systemd-python, or turn the option off."
            )
