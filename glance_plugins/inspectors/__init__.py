"""The built-in plugins of `glance_core.inspectors`."""
