"""Running the upgrade phases in order."""

from oslo_config import cfg

from glance_core.ports import Phase, UpgradeRunner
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


def sync_database(context: PluginContext) -> str | None:
    """Run every phase that has work left, and return the schema's version."""
    runner = upgrade_runner(context)
    for phase in Phase:
        if phase in runner.state().pending:
            runner.run(phase)
    return runner.state().version
