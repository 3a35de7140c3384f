"""Opening a configured service, with its logging."""

from oslo_config import cfg
from oslo_log import log

from glance_core import Glance, PluginContext
from glance_core.errors import ConfigError


def open_configured(*paths: str, debug: bool = False, log_file: str | None = None) -> Glance:
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    context = PluginContext.from_config(*paths, conf=conf)
    for name, value in {"debug": debug, "log_file": log_file}.items():
        if value:
            conf.set_override(name, value)
    try:
        log.setup(conf, "glance", fix_eventlet=False)
    except (OSError, ValueError, cfg.Error, log.LogConfigError) as error:
        raise ConfigError(f"logging cannot be set up: {' '.join(str(error).split())}") from None
    return Glance(context)
