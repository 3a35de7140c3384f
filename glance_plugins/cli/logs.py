"""Where a command's log goes: oslo.log's flags, and its options in the config."""

import argparse
import logging
import sys
from contextlib import redirect_stdout
from typing import Any

from oslo_config import cfg

from glance_core import PluginContext, get_logger
from glance_core.errors import ConfigError, one_line
from glance_core.runtime.context import config_of

LOG = get_logger(__name__)

_GIVEN = "logging flags"  # with a space, so that no command's argument has this name
_WITH_VALUE = {
    "log_file": ("FILE", "log to this file", ["--logfile"]),
    "log_dir": ("DIR", "log to a file in this folder", ["--logdir"]),
    "log_config_append": ("FILE", "set logging up from this file", ["--log-config", "--log_config"]),
    "log_date_format": ("FORMAT", "the format of the log's times", []),
    "syslog_log_facility": ("NAME", "the facility for syslog and the journal", []),
}
_SWITCHES = {"use_syslog": "log to syslog", "use_journal": "log to systemd's journal", "use_json": "log as JSON"}
_NEED_OSLO = ("log_file", "log_dir", "log_config_append", *_SWITCHES)
_OPTS = [
    cfg.StrOpt("log_file", deprecated_name="logfile"),
    cfg.StrOpt("log_dir", deprecated_name="logdir"),
    cfg.StrOpt("log_config_append", deprecated_name="log_config"),
    *(cfg.BoolOpt(name) for name in (*_SWITCHES, "use_stderr", "debug")),
]


def add_logging_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("logging", "These win over the options of the same names.")
    for name, (metavar, text, older) in _WITH_VALUE.items():
        group.add_argument(_flag(name), *older, action=_Set, option=name, metavar=metavar, help=text)
    for name, text in _SWITCHES.items():
        group.add_argument(_flag(name), action=_Set, option=name, nargs=0, const=True, help=text)
    for name in (*_SWITCHES, "debug"):
        group.add_argument(_flag(f"no{name}"), action=_Set, option=name, nargs=0, const=False, help=argparse.SUPPRESS)


def without_configured_files(arguments: argparse.Namespace) -> None:
    """Have `start_logging` open a log file only if a flag names one, or its folder."""
    given = vars(arguments).setdefault(_GIVEN, {})
    if not given.keys() & {"log_file", "log_dir"}:
        given.update(log_file="", log_dir="")


def start_logging(context: PluginContext, arguments: argparse.Namespace) -> None:
    """Log to stderr, and wherever the flags or the config say. Stdout is kept for the command's results.

    The options are registered on `context`. A log that cannot be used is a warning, since the config is the server's,
    and the command may run as another user or in another container.
    """
    given = {**({"debug": True} if arguments.debug else {}), **getattr(arguments, _GIVEN, {})}
    written = vars(config_of(context).with_own_conf().options(_OPTS)) if arguments.local is None else {}
    wanted = written | given
    level = logging.DEBUG if wanted.get("debug") else logging.WARNING
    if level != logging.DEBUG:  # it logs a traceback for a refusal that the command then explains
        logging.getLogger("oslo_db.sqlalchemy.exc_filters").setLevel(logging.ERROR)
    stderr = logging.StreamHandler()
    stderr.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    stderr.setLevel(level)
    if not any(map(wanted.get, _NEED_OSLO)):
        logging.basicConfig(handlers=[stderr], level=level)
        return

    from glance_plugins.logs import set_up_logging  # oslo.log is slow to import

    try:
        with redirect_stdout(sys.stderr):
            set_up_logging(context, given)
    except ConfigError as error:
        logging.basicConfig(handlers=[stderr], level=level, force=True)
        LOG.warning("Logging to stderr alone: %s", one_line(error))
        return
    finally:
        sys.excepthook = sys.__excepthook__  # oslo.log's would show a crash in the log alone
    root = logging.getLogger()
    has_stderr = any(getattr(each, "stream", None) is sys.stderr for each in root.handlers)
    if not has_stderr and wanted.get("use_stderr") is not False and not wanted.get("log_config_append"):
        root.addHandler(stderr)


class _Set(argparse.Action):
    """A flag that sets one of oslo.log's options."""

    def __init__(self, option_strings: list[str], dest: str, option: str, **options: Any) -> None:
        super().__init__(option_strings, _GIVEN, default=argparse.SUPPRESS, **options)
        self._option = option

    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, flag: object = None) -> None:
        vars(namespace).setdefault(_GIVEN, {})[self._option] = self.const if self.nargs == 0 else value


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
