"""The pytest plugin. pytest loads it wherever glance-core is installed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from glance_core.runtime.assembly import upgrade_runner
from glance_core.runtime.context import Factory
from glance_core.service import Glance
from glance_core.testing._service import Sections, context_in


@pytest.fixture
def make_glance_service(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Glance]]:
    """`make_glance_service(config, **plugins)` opens a service on SQLite and a file store, in a new folder.

    `config` maps sections to options, whose values are as a config file has them. Each keyword is a kind of
    plugin, with factories by name: `stores={"mine": MyStore}`. These are turned on, and need not be installed.
    """
    with ExitStack() as opened:

        def make(config: Sections | None = None, **plugins: Mapping[str, Factory]) -> Glance:
            return opened.enter_context(_open(tmp_path_factory.mktemp("glance"), config or {}, **plugins))

        yield make


@pytest.fixture
def glance_service(make_glance_service: Callable[..., Glance]) -> Glance:
    """An empty service, with the default config."""
    return make_glance_service()


@pytest.fixture
def make_glance_plugin(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Any]]:
    """`make_glance_plugin(factory, config, **options)` makes one plugin with no service around it, and closes it later.

    `options` are those of its own section, and `config` is as for `make_glance_service`. Its database is empty.
    """
    with ExitStack() as opened:

        def make(factory: Factory, config: Sections | None = None, **options: object) -> Any:
            sections = {**(config or {}), "DEFAULT": {**(config or {}).get("DEFAULT", {}), **options}}
            context = opened.enter_context(closing(context_in(tmp_path_factory.mktemp("glance"), sections, {})))
            _ = context.settings  # in a service, a plugin finds the core's options in `context.conf`
            return context.shared(factory)

        yield make


@pytest.fixture(scope="session")
def _glance_for_workspaces(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Glance]:
    with _open(tmp_path_factory.mktemp("glance"), {}) as glance:
        yield glance


def _open(folder: Path, config: Sections, **plugins: Mapping[str, Factory]) -> Glance:
    with closing(context_in(folder, config, plugins)) as context:
        upgrade_runner(context).sync()
    return Glance(context_in(folder, config, plugins))
