"""Reading config files and options, with errors that an operator can act on."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from oslo_config import cfg

from glance_core.errors import ConfigError
from glance_core.runtime.config_file import ConfigFile
from glance_core.runtime.typed import values as typed
from glance_core.runtime.typed.written import Unclear, Written

PROJECT = "glance"
_PROGRAMS = ("glance-image-import", "glance-api")  # whose files every program reads

Registered = dict[tuple[str, str], cfg.Opt]  # by section and name
Values = Mapping[tuple[str, str], object]  # by section and name


@dataclass(frozen=True, repr=False)
class Config:
    """One service's options. `fixed` values win over the files and the environment."""

    conf: cfg.ConfigOpts
    files: Sequence[ConfigFile]
    folders: Sequence[Path]
    registered: Registered  # on `conf`, and on those that `with_own_conf` has made
    fixed: Values = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Iterable[str | os.PathLike[str]]) -> Self:
        """Read files, and the *.conf files of folders. Later ones win."""
        given = [Path(path).expanduser().absolute() for path in paths]
        folders = [path for path in given if path.is_dir()]
        found = [file for path in given for file in (_conf_files(path) if path in folders else [path])]
        files = [ConfigFile.read(file) for file in reversed(dict.fromkeys(reversed(found)))]  # each once, where last
        registered: Registered = {}
        return cls(_ParsedConfigOpts(files, folders, registered), files, folders, registered)

    def with_fixed(self, values: Values) -> Self:
        return replace(self, fixed={**self.fixed, **values})

    def with_own_conf(self) -> Self:
        """Return the same config on a new `ConfigOpts`, on which no option is registered yet."""
        return replace(self, conf=_ParsedConfigOpts(self.files, self.folders, self.registered))

    def options(
        self, opts: Iterable[cfg.Opt], section: str = "DEFAULT", fallback: str | None = None
    ) -> SimpleNamespace:
        """Register options and return their values. One that `section` does not set is taken from `fallback`."""
        values = {}
        for opt in opts:
            value = self._value(section, opt)
            if fallback and self._is_default(section, opt):
                value = self._value(fallback, opt)
            values[opt.dest] = self.fixed.get((section, opt.dest), value)
            if opt.required and values[opt.dest] in (None, ""):
                raise self.bad_option(opt.dest, "must be set", section)
        return SimpleNamespace(**values)

    def bad_option(self, name: str, cause: str, section: str = "DEFAULT", fallback: str | None = None) -> ConfigError:
        """Return the error for an option's value. It names the file or the variable that set the option."""
        if fallback and self._files_setting(fallback, name) and not self._files_setting(section, name):
            section = fallback
        sources = self.sources(section, name)
        source = f"{sources[-1]}: " if sources else ""
        return ConfigError(f"{source}[{section}] {name}: {' '.join(cause.split())}")

    def sources(self, section: str, name: str) -> list[str]:
        """Return the files and the variable that set an option. The last one wins."""
        variable = _variable(section, name)
        of_environment = [f"environment variable {variable}"] if variable in os.environ else []
        return [*self._files_setting(section, name), *of_environment]

    def places(self, name: str) -> list[str]:
        """Return the paths at which oslo.config looks for a file. Local mode looks only in its own folder."""
        folders = [*map(str, self.folders), *(str(file.path.parent) for file in reversed(self.files))]
        if all(section == "database" for section, _ in self.fixed):  # local mode fixes the stores too
            folders += map(os.path.expanduser, (f"~/.{PROJECT}", "~", f"/etc/{PROJECT}", "/etc"))
        return list(dict.fromkeys(os.path.join(folder, os.path.expanduser(name)) for folder in folders))

    def _value(self, section: str, opt: cfg.Opt) -> Any:
        self.conf.register_opt(opt, group=None if section == "DEFAULT" else section)
        try:
            value = (self.conf if section == "DEFAULT" else self.conf[section])[opt.dest]
        except (cfg.NoSuchOptError, cfg.TemplateSubstitutionError, RecursionError):
            cause = "a $ in the value starts the name of another option; write $$ for a dollar sign"
        except (cfg.Error, ValueError) as error:
            may_be_shown = isinstance(error.__context__, Unclear) or not opt.secret
            cause = str(error).partition(" is not valid: ")[2] if may_be_shown else "the value is not valid"
        else:
            return opt.default if value is None else value  # an empty number is None
        raise self.bad_option(opt.dest, cause, section)

    def _is_default(self, section: str, opt: cfg.Opt) -> bool:
        where = self.conf.get_location(opt.dest, section)
        return where is None or where.location is cfg.Locations.opt_default

    def _files_setting(self, section: str, name: str) -> list[str]:
        return [str(file.path) for file in self.files if name in file.by_section().get(section.lower(), ())]


def default_paths(*programs: str) -> list[str]:
    """Return where a Glance deployment keeps the API's config, and after it that of any other program."""
    folders = _found(cfg.find_config_dirs, programs)
    if not (folder := os.environ.get("OS_GLANCE_CONFIG_DIR", "").strip()):
        return [*_found(cfg.find_config_files, programs), *folders]
    files = {name: os.path.join(folder, f"{name}.conf") for name in (*_PROGRAMS, *programs)}
    return [*(path for name, path in files.items() if name == "glance-api" or os.path.exists(path)), *folders]


def command_paths(given: Sequence[str | os.PathLike[str]], *programs: str) -> list[str | os.PathLike[str]]:
    """Return what a command reads. As in oslo.config, files replace only the default files, and folders the folders."""
    if not given:
        return [*default_paths(*programs)]
    are_folders = [os.path.isdir(os.path.expanduser(path)) for path in given]
    files = _found(cfg.find_config_files, programs) if all(are_folders) else []
    return [*files, *([] if any(are_folders) else _found(cfg.find_config_dirs, programs)), *given]


def _found(find: Callable[[str, str], list[str]], programs: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(path for name in (*_PROGRAMS, *programs) for path in find(PROJECT, name)))


class _ParsedConfigOpts(cfg.ConfigOpts):
    """A `ConfigOpts` over files that are already parsed, which reads values as people type them, for libraries too.

    Left alone, oslo.config opens files itself, in the locale's encoding, and fails at a byte-order mark. This class
    and the parser use some of its private names, which is why setup.cfg gives it an upper bound.
    """

    def __init__(self, files: Sequence[ConfigFile], folders: Sequence[Path], registered: Registered) -> None:
        self._parsed_files, self._registered = files, registered
        super().__init__()
        try:
            self([], project=PROJECT, prog="glance-api", default_config_files=[], default_config_dirs=[])
        except cfg.Error as error:
            raise ConfigError(f"{', '.join(str(file.path) for file in files)}: {error}") from None
        # Libraries look for their own files beside these.
        self.set_override("config_file", [str(file.path).replace("$", "$$") for file in files])
        self.config_dirs.extend(map(str, folders))

    def register_opt(self, opt: cfg.Opt, group: Any = None, cli: bool = False, **more: Any) -> bool:
        is_new: bool = super().register_opt(opt, group, cli, **more)
        if opt.dest not in ("config_dir", "config_file") or group:  # these two work only as flags
            self._registered[getattr(group, "name", group) or "DEFAULT", opt.dest] = opt
        return is_new

    def _substitute(self, value: Any, group: Any = None, namespace: Any = None) -> Any:
        result = super()._substitute(value, group, namespace)
        if isinstance(value, Written):
            return Written.of(str(result), super()._substitute(value.raw, group, namespace))
        return result

    def _convert_value(self, value: Any, opt: cfg.Opt) -> Any:
        return typed.read(opt, value)

    def _parse_config_files(self) -> Any:
        namespace = super()._parse_config_files()
        for file in self._parsed_files:
            namespace._add_parsed_config_file(str(file.path), file.sections, file.folded)
        return namespace


def _conf_files(folder: Path) -> list[Path]:
    try:  # a glob would take a folder that it may not read for an empty one
        return sorted(each for each in folder.iterdir() if each.match("[!.]*.conf"))
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None


def _variable(section: str, name: str) -> str:
    return f"OS_{section}__{name}".upper()
