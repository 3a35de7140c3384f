"""The list of the core's options, for oslo-config-generator."""

from oslo_config import cfg

from glance_core import readiness
from glance_core.fetch import downloader, fetcher, url_filter
from glance_core.runtime import (
    assembly,
    budget,
    context,
    import_plugins,
    leases,
    protections,
    settings,
    staging_budget,
    store_config,
    stores,
)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    in_default = (settings, store_config, import_plugins, protections, budget, staging_budget)
    return [
        ("DEFAULT", [opt for module in in_default for opt in module.OPTS]),
        (store_config.SECTION, [*store_config.SELECTION_OPTS]),
        (store_config.SHARED_SECTION, [*stores.BACKEND_OPTS]),
        (store_config.STAGING_SECTION, [*store_config.STAGING_OPTS]),
        (import_plugins.SECTION, [*import_plugins.STEP_OPTS]),
        (url_filter.SECTION, [*url_filter.OPTS]),
        (fetcher.SECTION, [*fetcher.OPTS, *downloader.OPTS]),
        ("image_format", [*settings.FORMAT_OPTS]),
        ("plugins", [*assembly.PLUGIN_OPTS, *store_config.BRIDGE_OPTS, *context.DISABLING_OPTS]),
        (readiness.SECTION, [*readiness.OPTS]),
        (leases.SECTION, [*leases.OPTS]),
        ("repair", [*settings.REPAIR_OPTS]),
        ("task", [*settings.TASK_OPTS]),
        ("wsgi", [*budget.POOL_OPTS]),
    ]
