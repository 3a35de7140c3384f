"""`PluginContext`: what a plugin's factory is given. The functions below it are for the core and its commands."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, Self, TypeVar

from oslo_config import cfg

from glance_core.errors import ConfigError
from glance_core.runtime import local
from glance_core.runtime.config import Config, command_paths, default_paths
from glance_core.runtime.config_file import read_text
from glance_core.runtime.discovery import Loader, not_installed
from glance_core.runtime.settings import Settings, read_settings

Resource = TypeVar("Resource")
Factory = Callable[["PluginContext"], object]

# The groups whose plugins run by being installed, with the option that turns one off.
DISABLING = {
    "glance_core.hooks": "disabled_hooks",
    "glance_wsgi.routes": "disabled_routes",
    "glance_wsgi.middleware": "disabled_middleware",
}
DISABLING_OPTS = [
    cfg.ListOpt(option, default=[], help=f"The installed {group} plugins to leave out. They are not imported.")
    for group, option in DISABLING.items()
]


@dataclass(frozen=True)
class PluginContext:
    """One service's config and shared resources. Every plugin is made by `factory(context)`.

    `section` is where the plugin's options stand: a store's id, or else `DEFAULT`. Whatever a factory
    returns is closed with the service, if it has a `close` method.
    """

    _config: Config = field(repr=False)
    _loader: Loader = field(default_factory=Loader, repr=False)
    section: str = "DEFAULT"
    _fallback_section: str | None = field(default=None, repr=False)
    conf: cfg.ConfigOpts = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "conf", self._config.conf)

    @classmethod
    def from_config(cls, *paths: str | os.PathLike[str]) -> Self:
        """Read files and folders of *.conf files; with no path, the places where Glance looks.

        Later files win, and `OS_<GROUP>__<OPTION>` variables win over all.
        """
        return cls(Config.read(paths or default_paths()))

    @classmethod
    def from_command_line(cls, paths: Sequence[str | os.PathLike[str]] | None, *programs: str) -> Self:
        """Read the --config-file and --config-dir of a command, and Glance's usual files or folders if it has none.

        Those include the files of `programs`, such as glance-manage.conf for `glance-manage`.
        """
        return cls(Config.read(command_paths(paths or (), *programs)))

    @classmethod
    def local(cls, folder: str | os.PathLike[str]) -> Self:
        """Use SQLite and a file store in `folder`, with the options of any *.conf file there."""
        return cls(local.config_in(folder))

    @property
    def settings(self) -> Settings:
        """The core's own options, checked and with their defaults."""
        return self.shared(_read_settings)

    def options(self, opts: Iterable[cfg.Opt], section: str | None = None) -> SimpleNamespace:
        """Register options and return their values, so that a bad or missing one stops start-up."""
        return self._config.options(opts, section or self.section, None if section else self._fallback_section)

    def peek(self, opts: Iterable[cfg.Opt], section: str) -> SimpleNamespace:
        """Return the values of options that a library will register itself, without taking their place in `conf`."""
        # Files ignore a section's case, and registering does not. DEFAULT alone has no other spelling.
        config = self._config.with_own_conf() if section.upper() == "DEFAULT" else self._config
        return config.options(opts, section.upper())

    def bad_option(self, name: str, cause: str, section: str | None = None) -> ConfigError:
        """Return the error to raise for an option's value. It names the file that set the option."""
        fallback = None if section else self._fallback_section
        return self._config.bad_option(name, cause, section or self.section, fallback)

    def is_set(self, name: str, section: str | None = None) -> bool:
        """Return whether a file or a variable sets the option, whatever its value."""
        return bool(self._config.sources(section or self.section, name))

    def places(self, name: str) -> list[str]:
        """Return where to look for a file that an option names, best first: beside the config, as Glance does."""
        return self._config.places(name)

    def find_file(self, name: str) -> str | None:
        return next(filter(os.path.exists, self.places(name)), None)

    def read_text(self, path: str | os.PathLike[str]) -> str:
        """Read an operator's file of up to 4 MiB, with any line ends or byte-order mark."""
        return read_text(path)

    def shared(self, factory: Callable[["PluginContext"], Resource]) -> Resource:
        """Return the service's one `factory(context)`, making it on first use. For use at start-up."""
        if factory not in self._loader.shared:
            self._loader.shared[factory] = self._loader.own(factory(in_section(self, "DEFAULT")))
        resource: Resource = self._loader.shared[factory]
        return resource

    def load(self, group: str, name: str, *, option: str | None = None, section: str | None = None) -> Any:
        """Make the plugin of that name from an entry-point group. If an `option` gave the name, a typo is its fault."""
        if option and name not in (installed := self._loader.names(group)):
            raise self.bad_option(option, not_installed(group, name, installed), section)
        return self._loader.make(group, name, self)

    def load_all(self, group: str) -> list[Any]:
        """Make every installed plugin of a group, in order of name, less those that are turned off or return None."""
        installed, option = self._loader.names(group), DISABLING.get(group)
        disabled = getattr(self.options(DISABLING_OPTS, "plugins"), option) if option else []
        for name in disabled:
            if option and name not in installed:  # after a typo, the plugin would stay on
                raise self.bad_option(option, not_installed(group, name, installed), "plugins")
        plugins = (self.load(group, name) for name in installed if name not in disabled)
        return [plugin for plugin in plugins if plugin is not None]

    def close(self) -> None:
        self._loader.close()


def config_of(context: PluginContext) -> Config:
    return context._config


def loader_of(context: PluginContext) -> Loader:
    return context._loader


def with_config(context: PluginContext, config: Config) -> PluginContext:
    """Return a context of the same service that reads its options from `config`."""
    return replace(context, _config=config)


def in_section(context: PluginContext, section: str, fallback: str | None = None) -> PluginContext:
    """Return a context for a plugin whose options stand in `section`, or else in `fallback`."""
    return replace(context, section=section, _fallback_section=fallback)


def load_only(context: PluginContext, group: str) -> Any:
    """Make the plugin of a private group, which has exactly one."""
    if len(installed := context._loader.names(group)) != 1:
        raise ConfigError(f"{group} needs one plugin, and has {len(installed)}; install glance-core again")
    return context.load(group, installed[0])


def _read_settings(context: PluginContext) -> Settings:
    return read_settings(context._config)
