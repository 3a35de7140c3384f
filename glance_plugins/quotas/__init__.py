"""Per-project quotas from Keystone's unified limits."""

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.quotas.quotas import Quotas

__all__ = ["factory"]


def factory(context: PluginContext) -> Quotas | None:
    if not context.settings.use_keystone_limits:
        return None
    try:
        from glance_plugins.quotas.keystone import KeystoneLimits
    except ImportError as error:
        raise ConfigError(f"use_keystone_limits needs {error.name}: install glance-core[limits]") from None
    source = context.shared(KeystoneLimits)
    return Quotas(source.of_project)
