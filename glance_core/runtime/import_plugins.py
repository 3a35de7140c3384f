"""The import methods and steps that the config turns on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from oslo_config import cfg, types

from glance_core.ports import ImportMethod, ImportStep
from glance_core.runtime.context import PluginContext

SECTION = "image_import_opts"
OPTS = [
    cfg.ListOpt(
        "enabled_import_methods",
        item_type=types.String(quotes=True),
        bounds=True,
        default=["glance-direct", "web-download", "copy-image"],
        help="The glance_core.import_methods plugins that users may choose from.",
    )
]
STEP_OPTS = [
    cfg.ListOpt(
        "image_import_plugins",
        item_type=types.String(quotes=True),
        bounds=True,
        default=["image_decompression"],
        help="The glance_core.import_steps plugins that imported data goes through, in order.",
    ),
    cfg.IntOpt(
        "max_parallel_stores",
        default=1,
        min=1,
        help="Threads that write an import to its stores. The data is read once however many there are.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class ImportPlugins:
    methods: Mapping[str, ImportMethod]
    steps: Sequence[ImportStep]
    max_parallel_stores: int

    @classmethod
    def load(cls, context: PluginContext) -> Self:
        def loaded(group: str, names: Sequence[str], option: str, section: str) -> dict[str, Any]:
            return {name: context.load(group, name, option=option, section=section) for name in names}

        method_names, options = context.options(OPTS).enabled_import_methods, context.options(STEP_OPTS, SECTION)
        methods = loaded("glance_core.import_methods", method_names, "enabled_import_methods", "DEFAULT")
        steps = loaded("glance_core.import_steps", options.image_import_plugins, "image_import_plugins", SECTION)
        return cls(
            methods=methods,
            steps=sorted(steps.values(), key=lambda step: not getattr(step, "runs_first", False)),
            max_parallel_stores=options.max_parallel_stores,
        )
