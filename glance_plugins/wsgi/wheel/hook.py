"""The build's hook, which puts this folder's modules below glance_plugins/wsgi.

Hatch's `sources` would put every file of the wheel there, the script and `glance.wsgi.api` too.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for path in [] if version == "editable" else [*root.rglob("*.py"), root / "py.typed"]:
            if (relative := path.relative_to(root)).parts[0] != "wheel":
                build_data["force_include"][str(path)] = f"glance_plugins/wsgi/{relative.as_posix()}"
