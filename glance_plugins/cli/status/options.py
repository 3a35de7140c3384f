"""The check for options that a config sets and that nothing would read. It never shows their values."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_core.ports.checks import Remark
from glance_core.runtime import store_config
from glance_core.runtime.context import config_of

# Glance's options that have no effect here. Some belong to libraries that we use, and so look as if they were read.
WITHOUT_EFFECT = {
    "default": ["digest_algorithm", "pydev_worker_debug_host", "pydev_worker_debug_port", "restore"],
    "database": [
        *("asyncio_connection", "asyncio_slave_connection", "backend", "slave_connection", "synchronous_reader"),
        *("db_inc_retry_interval", "db_max_retries", "db_max_retry_interval", "db_retry_interval", "use_db_reconnect"),
    ],
    "keystone_authtoken": ["delay_auth_decision"],
    "profiler": ["trace_sqlalchemy"],
    "task": ["task_executor", "work_dir"],
    "taskflow_executor": ["conversion_format", "engine_mode", "max_workers"],
    "wsgi": ["python_interpreter"],
}
# These say where Glance keeps its own scratch files. Nearly every config has them, and nothing is lost with them.
_IGNORED_SECTIONS = ("os_glance_tasks_store", "oslo_concurrency")
_LIBRARIES = (
    *("castellan.config", "keystonemiddleware.auth_token", "oslo.db", "oslo.log", "oslo.messaging", "oslo.policy"),
    *("oslo.middleware.cors", "oslo.middleware.healthcheck", "oslo.middleware.http_proxy_to_wsgi", "osprofiler"),
)
_SECTIONS_WITH_LOGINS = ("keystone_authtoken", "oslo_limit", "key_manager", "barbican_service_user", "service_user")
_OWN_STORE_TYPES = ("file", "http", "s3")
_NEEDS_THE_CORE = re.compile(r"glance[-_.](core|wsgi)\b", re.IGNORECASE)

Known = defaultdict[str, dict[str, tuple[str, cfg.Opt] | None]]  # by section and name, as they may be written


def check_options(context: PluginContext) -> Iterator[Remark]:
    """Report each option that has no effect here, is unknown, or has a bad value."""
    known, unchecked_sections = _known_options(), {*_IGNORED_SECTIONS}
    with suppress(ConfigError):  # the check of the stores reports it
        for store in store_config.StoreConfig.read(context).stores:
            for section in (store.id.lower(), store_config.SECTION):
                known[section] |= {
                    name: it and (section, it[1]) for name, it in known[store_config.SHARED_SECTION].items()
                }
            if store.type not in _OWN_STORE_TYPES:
                unchecked_sections |= {store.id.lower(), store_config.SECTION, store_config.SHARED_SECTION}
    written = {option for file in config_of(context).files for option in file.options}
    for section in {*_SECTIONS_WITH_LOGINS, *(section for section, name in written if name == "auth_type")}:
        known[section] = dict.fromkeys(_login_options()) | known[section]
    doubt = _unless_a_plugin_reads_it()
    for section, name in sorted(written):
        shown = f"[{'DEFAULT' if section == 'default' else section}] {name}"
        if name in WITHOUT_EFFECT.get(section, ()):
            yield Remark.warning(f"{shown} has no effect in this service.")
        elif name in known[section]:
            yield from _bad_value(context, known[section][name])
        elif section not in unchecked_sections and not _is_referred_to(context, name):
            nearest = "".join(
                f" Did you mean {each}?" for each in difflib.get_close_matches(name, known[section], 1, 0.8)
            )
            yield Remark.warning(f"{shown} would be ignored{doubt}.{nearest}")


def _bad_value(context: PluginContext, option: tuple[str, cfg.Opt] | None) -> Iterator[Remark]:
    try:
        if option:
            context.options([option[1]], option[0])
    except cfg.DuplicateOptError:
        return  # two libraries declare it, and the other's has been read
    except ConfigError as error:
        # What a $ refers to may be declared only in a server.
        yield (Remark.warning if "$" in str(error) else Remark.failure)(str(error))


def _is_referred_to(context: PluginContext, name: str) -> bool:
    """Return whether another option's value uses this one as `$name`."""
    return any(re.search(rf"\$\{{?{re.escape(name)}\b", file.text) for file in config_of(context).files)


def _known_options() -> Known:
    """Collect the options that this service, its plugins and its libraries declare."""
    known: Known = defaultdict(dict)
    for point in metadata.entry_points(group="oslo.config.opts"):
        needs = [point.dist.name, *(point.dist.requires or ())] if point.dist else []
        if point.name not in _LIBRARIES and not any(map(_NEEDS_THE_CORE.match, needs)):
            continue
        try:
            listed = point.load()()
        except ImportError:
            continue
        for group, opts in listed:
            section = getattr(group, "name", group) or "DEFAULT"
            for opt in opts:
                for spelling in (opt, *opt.deprecated_opts):
                    its_section = getattr(spelling, "group", None) or section
                    known[its_section.lower()][(spelling.name or opt.name).replace("-", "_")] = (section, opt)
    return known


def _unless_a_plugin_reads_it() -> str:
    """Name the installed plugins whose options cannot be known, as the end of a sentence."""
    points = metadata.entry_points()
    groups = (group for group in points.groups if group.startswith(("glance_core.", "glance_wsgi.")))
    plugins, listing = (
        {each.dist.name for group in of for each in points.select(group=group) if each.dist}
        for of in (groups, ["oslo.config.opts"])
    )
    silent = ", ".join(sorted(plugins - listing))
    return f", unless it is read by a plugin that lists no options ({silent})" if silent else ""


def _login_options() -> list[str]:
    """Return the names of keystoneauth's plugin and session options. Which apply depends on a section's auth_type."""
    try:
        from keystoneauth1 import loading
    except ImportError:
        return []
    plugins = ("password", "v3applicationcredential", "token")
    opts = [*loading.get_auth_common_conf_options(), *loading.get_session_conf_options()]
    opts += [opt for plugin in plugins for opt in loading.get_auth_plugin_conf_options(plugin)]
    names = [*(opt.name for opt in opts), *(old.name for opt in opts for old in opt.deprecated_opts if old.name)]
    return [name.replace("-", "_") for name in names]
