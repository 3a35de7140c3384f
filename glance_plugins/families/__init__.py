"""Image families: one name, many builds, and exactly one of them visible."""

from glance_plugins.families.port import Published, Source
from glance_plugins.families.versions import natural

__all__ = ["Published", "Source", "natural"]
