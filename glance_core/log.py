"""Loggers below `glance`, the name that a site's logging config knows."""

import logging


def get_logger(module: str) -> logging.Logger:
    """Return the logger for the module of this `__name__`, such as `glance.core.jobs` or `glance.my_plugin`."""
    return logging.getLogger(f"glance.{module.removeprefix('glance_')}")
