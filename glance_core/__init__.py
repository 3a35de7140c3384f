"""tmp"""
from glance_core import errors
from glance_core.runtime.context import PluginContext

__all__ = ["PluginContext", "errors"]
