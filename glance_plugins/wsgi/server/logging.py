"""Opening a configured service, with its logging."""

import logging
from collections.abc import Iterable
from typing import Any, cast

from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_log import log

from glance_core import Glance, PluginContext

# What oslo.log's formatter adds to a record.
_ADDED_FIELDS = (
    *("asctime", "message", "color", "reset_color", "instance", "resource", "project", "version", "extra"),
    *("error_summary", "user_name", "project_name", "isotime"),
)


def open_configured(*paths: str, debug: bool = False, log_file: str | None = None) -> Glance:
    context = PluginContext.from_config(*paths)
    log.register_options(cast(cfg.ConfigOpts, _CheckedConf(context)))
    for name, value in {"debug": debug, "log_file": log_file}.items():
        if value:
            context.conf.set_override(name, value)
    _set_up_logging(context)
    return Glance(context)


class _CheckedConf:
    """Has oslo.log register its options through the context, which names a bad one, and not as flags."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context

    def register_opts(self, opts: Iterable[cfg.Opt]) -> None:
        self._context.options(opts)

    register_cli_opts = register_opts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context.conf, name)


def _set_up_logging(context: PluginContext) -> None:
    conf = context.conf
    plain = {**vars(logging.makeLogRecord({})), **dict.fromkeys(_ADDED_FIELDS, "")}
    in_request = {**RequestContext(overwrite=False).get_logging_values(), **plain}
    for name, fields in {"logging_default_format_string": plain, "logging_context_format_string": in_request}.items():
        try:
            conf[name] % fields
        except (KeyError, TypeError, ValueError) as error:
            raise context.bad_option(name, f"cannot format a log record: {error}") from None
    for entry in conf.default_log_levels:
        level = entry.partition("=")[2]
        if not (level.isdecimal() or level in logging.getLevelNamesMapping()):
            raise context.bad_option("default_log_levels", f"{entry!r} is not LOGGER=LEVEL")
    try:
        log.setup(conf, "glance", fix_eventlet=False)
    except log.LogConfigError as error:
        raise context.bad_option("log_config_append", str(error)) from None
    except (OSError, ValueError, TypeError) as error:
        raise context.bad_option("log_file" if conf.log_file else "log_dir", str(error)) from None
