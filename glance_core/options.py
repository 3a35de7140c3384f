"""The core's options, for oslo-config-generator."""

from oslo_config import cfg

from glance_core.fetch import downloader, fetcher, url_filter
from glance_core.runtime import import_plugins, leases, protections, settings, staging, stores, upgrades
from glance_core.runtime import threads as jobs


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        ("DEFAULT", [*settings.OPTS, *stores.OPTS, *staging.OPTS, *import_plugins.OPTS, *protections.OPTS]),
        (stores.SECTION, [*stores.SELECTION_OPTS]),
        (stores.SHARED_SECTION, [*stores.BACKEND_OPTS]),
        (staging.SECTION, [*staging.STORE_OPTS]),
        (import_plugins.SECTION, [*import_plugins.STEP_OPTS]),
        (url_filter.SECTION, [*url_filter.OPTS]),
        (fetcher.SECTION, [*fetcher.OPTS, *downloader.OPTS]),
        ("image_format", [*settings.FORMAT_OPTS]),
        ("plugins", [*settings.PLUGIN_OPTS, *upgrades.OPTS]),
        (leases.SECTION, [*leases.OPTS]),
        ("task", [*settings.TASK_OPTS]),
        ("wsgi", [*jobs.OPTS]),
    ]
