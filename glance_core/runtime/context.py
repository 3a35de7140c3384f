"""What a plugin's factory is given, and how plugins are found."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self, TypeVar

from oslo_config import cfg

from glance_core.errors import ConfigError, GlanceError
from glance_core.runtime import config, discovery, local
from glance_core.runtime import plugin_checks as shapes

Resource = TypeVar("Resource")
Factory = Callable[["PluginContext"], object]


@dataclass(frozen=True)
class PluginContext:
    """One service's config and shared resources. Every plugin is made by `factory(context)`.

    `section` is where the plugin's options stand: a store's id, or else `DEFAULT`. Whatever a factory
    returns is closed with the service, if it has a `close` method.
    """

    conf: cfg.ConfigOpts
    section: str = "DEFAULT"
    _fallback_section: str | None = field(default=None, repr=False)
    _files: Sequence[config.ConfigFile] = field(default=(), repr=False)
    _fixed: Mapping[tuple[str, str], object] = field(default_factory=dict, repr=False)
    _defaults: Mapping[tuple[str, str], object] = field(default_factory=dict, repr=False)
    _unpackaged: Mapping[str, Mapping[str, Factory]] = field(default_factory=dict, repr=False)  # by group and name
    _shared: dict[object, Any] = field(default_factory=dict, repr=False)
    _cleanup: ExitStack = field(default_factory=ExitStack, repr=False)

    @classmethod
    def from_config(cls, *paths: str | os.PathLike[str]) -> Self:
        """Read files and folders of *.conf files; with no path, the places where Glance looks.

        Later files win, and `OS_<GROUP>__<OPTION>` variables win over all.
        """
        conf = cfg.ConfigOpts()
        return cls(conf, _files=config.parse(conf, paths or config.default_paths()))

    @classmethod
    def local(cls, folder: str | os.PathLike[str]) -> Self:
        """Use SQLite and a file store in `folder`, with the options of any *.conf file there."""
        folder = Path(folder).expanduser().resolve()
        fixed = local.prepare(folder)
        return replace(cls.from_config(folder), _fixed=fixed, _defaults=local.DEFAULTS)

    def options(self, opts: Iterable[cfg.Opt], section: str | None = None) -> SimpleNamespace:
        """Register options and return their values, so that a bad or missing one stops start-up."""
        fallback = None if section else self._fallback_section
        section = section or self.section
        values = {}
        for opt in opts:
            value = self._read(section, opt)
            if fallback and self._is_default(section, opt):
                value = self._read(fallback, opt)
            if (section, opt.dest) in self._defaults and self._is_default(section, opt):
                value = self._defaults[section, opt.dest]
            values[opt.dest] = self._fixed.get((section, opt.dest), value)
            if opt.required and values[opt.dest] in (None, ""):
                raise self.bad_option(opt.dest, "must be set", section)
        return SimpleNamespace(**values)

    def bad_option(self, name: str, cause: str, section: str | None = None) -> ConfigError:
        """Return the error to raise for an option's value. It names the file that set the option."""
        fallback = None if section else self._fallback_section
        section = section or self.section
        if fallback and config.sets(self._files, fallback, name) and not config.sets(self._files, section, name):
            section = fallback
        return config.option_error(self._files, section, name, cause)

    def places(self, name: str) -> list[str]:
        """Where to look for a file that an option names, best first: beside the config files, as Glance does."""
        return config.places(self.conf, name, confined=bool(self._fixed))

    def find_file(self, name: str) -> str | None:
        return next(filter(os.path.exists, self.places(name)), None)

    def read_text(self, path: str | os.PathLike[str]) -> str:
        """Read an operator's file of up to 4 MiB, with any line ends or byte-order mark."""
        return config.read_text(path)

    def shared(self, factory: Callable[["PluginContext"], Resource]) -> Resource:
        """Return the service's one `factory(context)`, making it on first use. For use at start-up."""
        if factory not in self._shared:
            self._shared[factory] = self._own(factory(self._in_section("DEFAULT")))
        resource: Resource = self._shared[factory]
        return resource

    def load(self, group: str, name: str) -> Any:
        """Make the plugin of that name from an entry-point group."""
        factory = self._unpackaged.get(group, {}).get(name) or discovery.factory(group, name)
        try:
            plugin = self._own(factory(self))
        except GlanceError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"plugin {name} of {group} failed to start: {error!r}") from error
        if fault := shapes.fault(group, plugin):
            raise ConfigError(f"plugin {name} of {group} {fault}")
        return plugin

    def load_all(self, group: str) -> list[Any]:
        """Make every installed plugin of a group, in order of name, less those that return None."""
        plugins = (self.load(group, name) for name in self._names(group))
        return [plugin for plugin in plugins if plugin is not None]

    def close(self) -> None:
        self._cleanup.close()

    def _load_chosen(self, group: str, name: str, *, option: str, section: str) -> Any:
        """As `load`, for a name that an option gave: a typo is blamed on that option."""
        if name not in (installed := self._names(group)):
            raise self.bad_option(option, discovery.not_installed(group, name, installed), section)
        return self.load(group, name)

    def _names(self, group: str) -> list[str]:
        return sorted({*discovery.names(group), *self._unpackaged.get(group, ())})

    def _in_section(self, section: str, fallback: str | None = None) -> Self:
        return replace(self, section=section, _fallback_section=fallback)

    def _own(self, resource: Resource) -> Resource:
        if callable(close := getattr(resource, "close", None)):
            self._cleanup.callback(close)
        return resource

    def _read(self, section: str, opt: cfg.Opt) -> Any:
        self.conf.register_opt(opt, group=None if section == "DEFAULT" else section)
        return config.read_option(self.conf, self._files, section, opt)

    def _is_default(self, section: str, opt: cfg.Opt) -> bool:
        where = self.conf.get_location(opt.dest, section)
        return where is None or where.location is cfg.Locations.opt_default
