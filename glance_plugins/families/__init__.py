"""Image families: one name, many builds, and exactly one of them visible.

`Families(glance, session)` is the library's way in. A plugin in the entry-point group `glance_families.sources` is a
factory that returns a `Source`.
"""

from glance_plugins.families.api import Families
from glance_plugins.families.model import Build, BuildState, Change, Family, Pruned
from glance_plugins.families.port import Published, Source
from glance_plugins.families.versions import natural

__all__ = ["Build", "BuildState", "Change", "Families", "Family", "Pruned", "Published", "Source", "natural"]
