"""Setting up oslo.log for the server and the commands, with errors that name a bad option."""

import argparse
import logging
from collections.abc import Iterable, Mapping
from typing import Any, cast

from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_log import _options, log, rate_limit

from glance_core import PluginContext

# What oslo.log's formatter adds to a record.
_ADDED_FIELDS = (
    *("asctime", "message", "color", "reset_color", "instance", "resource", "project", "version", "extra"),
    *("error_summary", "user_name", "project_name", "isotime"),
)


_FLAG_OPTS = [*_options.common_cli_opts, *_options.logging_cli_opts]
_OLDER_FLAGS = {
    "log_file": ["--logfile"],
    "log_dir": ["--logdir"],
    "log_config_append": ["--log-config", "--log_config"],
}


def add_logging_arguments(parser: argparse.ArgumentParser) -> None:
    """Add oslo.log's flags. `logging_flags` returns those that were given."""
    group = parser.add_argument_group("logging", "Each of these wins over the option of the same name.")
    for opt in _FLAG_OPTS:
        flags = [*([f"-{opt.short}"] if opt.short else []), f"--{opt.name}", *_OLDER_FLAGS.get(opt.dest, ())]
        if isinstance(opt, cfg.BoolOpt):
            group.add_argument(*flags, dest=opt.dest, action="store_true", default=None)
            group.add_argument(f"--no{opt.name}", dest=opt.dest, action="store_false", default=None)
        else:
            group.add_argument(*flags, dest=opt.dest, metavar=opt.metavar or "NAME")
    # A log file that has been moved away is always opened again.
    group.add_argument("--watch-log-file", "--nowatch-log-file", action="store_true", help=argparse.SUPPRESS)


def logging_flags(arguments: argparse.Namespace) -> dict[str, object]:
    return {opt.dest: value for opt in _FLAG_OPTS if (value := getattr(arguments, opt.dest)) is not None}


def set_up_logging(context: PluginContext, flags: Mapping[str, object] | None = None, *, afresh: bool = False) -> None:
    """Set up oslo.log from the config. `flags` are the command line's, and win over it.

    With `afresh`, what an earlier config has set up is undone first.
    """
    conf = context.conf
    log.register_options(cast(cfg.ConfigOpts, _CheckedConf(context)))
    for name, value in (flags or {}).items():
        conf.set_override(name, value.replace("$", "$$") if isinstance(value, str) else value)
    _check_options(context)
    if afresh:
        _undo_logging()
    try:
        log.setup(conf, "glance", fix_eventlet=False)
    except log.LogConfigError as error:
        raise context.bad_option("log_config_append", str(error)) from None
    except Exception as error:  # a logging config can name any class
        option = _option_at_fault(conf, error)
        cause = "needs systemd's bindings; install systemd-python" if option == "use_journal" else str(error)
        raise context.bad_option(option, cause) from None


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


def _undo_logging() -> None:
    rate_limit.uninstall_filter()
    vars(log._load_log_config).pop("old_time", None)  # or a logging config that has not changed would be skipped
    for logger in (logging.root, *list(logging.root.manager.loggerDict.values())):
        if isinstance(logger, logging.Logger) and not logger.name.startswith("gunicorn"):
            for handler in logger.handlers:
                handler.close()
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.WARNING if logger is logging.root else logging.NOTSET)


def _option_at_fault(conf: cfg.ConfigOpts, error: Exception) -> str:
    if conf.log_config_append:
        return "log_config_append"
    if "facility" in str(error):
        return "syslog_log_facility"
    if conf.use_journal and isinstance(error, RuntimeError):
        return "use_journal"
    return "log_file" if conf.log_file else "log_dir"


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
