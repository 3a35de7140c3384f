"""Finding the upgrade runner."""

from oslo_config import cfg

from glance_core.ports import UpgradeRunner
from glance_core.runtime.context import PluginContext

OPTS = [
    cfg.StrOpt(
        "upgrade_runner",
        default="alembic",
        help="The glance_core.upgrade_runners plugin that keeps the schema.",
    )
]


def upgrade_runner(context: PluginContext) -> UpgradeRunner:
    name = context.options(OPTS, "plugins").upgrade_runner
    runner: UpgradeRunner = context._load_chosen(
        "glance_core.upgrade_runners", name, option="upgrade_runner", section="plugins"
    )
    return runner
