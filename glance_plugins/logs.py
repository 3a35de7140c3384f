"""Setting up oslo.log for the server and the commands, with errors that name a bad option."""

import logging
from collections.abc import Iterable
from typing import Any, cast

from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_log import _options, log

from glance_core import PluginContext

# What oslo.log's formatter adds to a record.
_ADDED_FIELDS = (
    *("asctime", "message", "color", "reset_color", "instance", "resource", "project", "version", "extra"),
    *("error_summary", "user_name", "project_name", "isotime"),
)


def set_up_logging(context: PluginContext, **flags: object) -> None:
    """Set up oslo.log from the config. `flags` are the options that the command line gave, which win over it."""
    conf = context.conf
    log.register_options(cast(cfg.ConfigOpts, _CheckedConf(context)))
    for name, value in flags.items():
        if value is not None:
            conf.set_override(name, value.replace("$", "$$") if isinstance(value, str) else value)
    _check_options(context)
    try:
        log.setup(conf, "glance", fix_eventlet=False)
    except log.LogConfigError as error:
        raise context.bad_option("log_config_append", str(error)) from None
    except RuntimeError:
        raise context.bad_option("use_journal", "needs systemd's bindings; install systemd-python") from None
    except (OSError, ValueError, TypeError) as error:
        raise context.bad_option("log_file" if conf.log_file else "log_dir", str(error)) from None


def logging_opts() -> list[cfg.Opt]:
    """Return the options that `set_up_logging` obeys."""
    return list(dict(_options.list_opts())[None])


class _CheckedConf:
    """A stand-in for `ConfigOpts` that registers oslo.log's options through the context.

    The context names an option whose value is bad, and makes no command-line flags of them.
    """

    def __init__(self, context: PluginContext) -> None:
        self._context = context

    def register_opts(self, opts: Iterable[cfg.Opt]) -> None:
        self._context.options(opts)

    register_cli_opts = register_opts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context.conf, name)


def _check_options(context: PluginContext) -> None:
    """Refuse format strings and log levels that oslo.log would fail on."""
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
