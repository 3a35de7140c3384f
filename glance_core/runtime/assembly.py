"""Building one service's parts from its config."""

import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from oslo_config import cfg

from glance_core.errors import ConfigError, Unavailable
from glance_core.ports import Inspector, PolicyEngine, UpgradeRunner
from glance_core.ports.repository import Repository
from glance_core.runtime.budget import Budget, hooks_of
from glance_core.runtime.context import PluginContext, load_only, loader_of
from glance_core.runtime.hooks import Hooks
from glance_core.runtime.import_plugins import ImportPlugins
from glance_core.runtime.leases import Leases
from glance_core.runtime.protections import Protections
from glance_core.runtime.settings import Settings
from glance_core.runtime.staging import Staging
from glance_core.runtime.store_config import StoreConfig
from glance_core.runtime.stores import Stores
from glance_core.runtime.task_pool import TaskPool
from glance_core.runtime.threads import PerProcess

PLUGIN_OPTS = [
    cfg.StrOpt("inspector", default="oslo", help="The glance_core.inspectors plugin that checks image data."),
    cfg.StrOpt("policy_engine", default="oslo", help="The glance_core.policy_engines plugin that grants access."),
    cfg.StrOpt(
        "upgrade_runner", default="alembic", help="The glance_core.upgrade_runners plugin that keeps the schema."
    ),
]


@dataclass(frozen=True, kw_only=True)
class Assembly:
    """The parts of one service, shared by all its callers and threads."""

    context: PluginContext
    settings: Settings
    repository: Repository
    leases: Leases
    stores: Stores
    staging: Staging
    imports: ImportPlugins
    task_pool: PerProcess[TaskPool]
    inspector: Inspector
    policy: PolicyEngine
    protections: Protections | None
    hooks: Hooks
    closed: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def build(cls, context: PluginContext) -> Self:
        """Load every part but the hook plugins, which come last so that their factories can use the service."""
        settings, repository = context.settings, context.shared(open_repository)
        store_config, hooks = StoreConfig.read(context), context.shared(hooks_of)
        return cls(
            context=context,
            settings=settings,
            repository=repository,
            leases=loader_of(context).own(Leases(context, repository)),
            stores=Stores(context, store_config.stores, hooks),
            staging=Staging(context, store_config.staging_folder),
            imports=ImportPlugins.load(context),
            task_pool=PerProcess(partial(TaskPool, context.shared(Budget))),
            inspector=_load(context, "inspector"),
            policy=_load(context, "policy_engine"),
            protections=Protections.read(context),
            hooks=hooks,
        )

    def check_open(self) -> None:
        if self.closed.is_set():
            raise Unavailable("The service is closed.")

    def check_schema(self) -> None:
        """Raise `ConfigError` unless the database has the tables that this release needs."""
        if missing := self.repository.missing_schemas():
            raise ConfigError(
                f"the database is too old for {', '.join(missing)}; run: glance-manage db sync "
                "(or, while the release before still serves, db expand)"
            )


def open_repository(context: PluginContext) -> Repository:
    repository: Repository = load_only(context, "glance_core.repositories")
    return repository


def upgrade_runner(context: PluginContext) -> UpgradeRunner:
    runner: UpgradeRunner = _load(context, "upgrade_runner")
    return runner


def _load(context: PluginContext, option: str) -> Any:
    name = getattr(context.options(PLUGIN_OPTS, "plugins"), option)
    return context.load(f"glance_core.{option}s", name, option=option, section="plugins")
