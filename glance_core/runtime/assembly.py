"""Putting one service together from its config."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from glance_core.errors import ConfigError
from glance_core.fetch.downloader import Downloader
from glance_core.fetch.fetcher import Fetcher
from glance_core.ports import Inspector, PolicyEngine
from glance_core.ports.repository import ImageRepository, Repository
from glance_core.runtime import hooks
from glance_core.runtime.context import PluginContext
from glance_core.runtime.encryption import EncryptedImages, UrlCipher
from glance_core.runtime.import_plugins import ImportPlugins
from glance_core.runtime.leases import Leases
from glance_core.runtime.protections import Protections
from glance_core.runtime.settings import PLUGIN_OPTS, Settings
from glance_core.runtime.staging import Staging
from glance_core.runtime.stores import Stores
from glance_core.runtime.threads import Jobs


@dataclass(frozen=True, kw_only=True)
class Parts:
    settings: Settings
    repository: Repository
    images: ImageRepository  # the repository's, with any encryption
    leases: Leases
    cipher: UrlCipher | None
    stores: Stores
    staging: Staging
    imports: ImportPlugins
    fetcher: Fetcher
    downloader: Downloader
    jobs: Jobs
    inspector: Inspector
    policy: PolicyEngine
    protections: Protections | None
    hooks: hooks.Hooks

    @classmethod
    def assemble(cls, context: PluginContext) -> Self:
        chosen, settings = context.options(PLUGIN_OPTS, "plugins"), Settings.read(context)
        repository, stores = context.shared(open_repository), Stores(context)
        cipher = UrlCipher(settings.encryption_key) if settings.encryption_key else None
        images = EncryptedImages(repository.images, cipher) if cipher else repository.images
        load = partial(context._load_chosen, section="plugins")
        parts = cls(
            settings=settings,
            repository=repository,
            images=images,
            leases=context._own(Leases(context, repository.leases, images)),
            cipher=cipher,
            stores=stores,
            staging=Staging(context, stores_are_named=stores.are_named),
            imports=ImportPlugins.load(context),
            fetcher=context.shared(Fetcher),
            downloader=context.shared(Downloader),
            jobs=Jobs(context),
            inspector=load("glance_core.inspectors", chosen.inspector, option="inspector"),
            policy=load("glance_core.policy_engines", chosen.policy_engine, option="policy_engine"),
            protections=Protections.read(context),
            hooks=hooks.Hooks(context.load_all(hooks.GROUP)),
        )
        if missing := repository.missing_schemas():
            raise ConfigError(
                f"the database is too old for {', '.join(missing)}; run: glance-manage db sync "
                "(or, while the release before still serves, db expand)"
            )
        return parts


def open_repository(context: PluginContext) -> Repository:
    repository: Repository = context.load("glance_core.repositories", "sql")
    return repository
