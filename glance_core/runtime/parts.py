"""Putting one service together from its config."""

from dataclasses import dataclass
from typing import Self

from glance_core.errors import ConfigError
from glance_core.ports import Inspector, PolicyEngine
from glance_core.ports.repository import Repository
from glance_core.runtime import hooks
from glance_core.runtime.context import PluginContext
from glance_core.runtime.protections import Protections
from glance_core.runtime.settings import PLUGIN_OPTS, Settings
from glance_core.runtime.stores import Stores


@dataclass(frozen=True, kw_only=True)
class Parts:
    settings: Settings
    repository: Repository
    stores: Stores
    inspector: Inspector
    policy: PolicyEngine
    protections: Protections | None
    hooks: hooks.Hooks

    @classmethod
    def assemble(cls, context: PluginContext) -> Self:
        chosen = context.options(PLUGIN_OPTS, "plugins")
        parts = cls(
            settings=Settings.read(context),
            repository=context.shared(open_repository),
            stores=Stores(context),
            inspector=context.load("glance_core.inspectors", chosen.inspector),
            policy=context.load("glance_core.policy_engines", chosen.policy_engine),
            protections=Protections.read(context),
            hooks=hooks.Hooks(context.load_all(hooks.GROUP)),
        )
        if not parts.repository.is_ready():
            raise ConfigError("the database does not have this release's schema; run: glance-manage db sync")
        return parts


def open_repository(context: PluginContext) -> Repository:
    repository: Repository = context.load("glance_core.repositories", "sql")
    return repository
