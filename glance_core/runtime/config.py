"""Reading config files and options, with errors that an operator can act on."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import webencodings
from oslo_config import cfg, iniparser

from glance_core.errors import ConfigError

PROJECT = "glance"
MAX_FILE_BYTES = 4 << 20

Sections = dict[str, dict[str, list[str]]]
Values = Mapping[tuple[str, str], object]  # by section and name


@dataclass(frozen=True)
class ConfigFile:
    """One parsed file. `folded` is `sections` with the sections' names as oslo.config looks them up."""

    path: Path
    text: str
    sections: Sections
    folded: Sections

    @property
    def options(self) -> set[tuple[str, str]]:
        """The options that it sets, each as its section in lower case and its name."""
        return {(section.lower(), name) for section, names in self.sections.items() for name in names}


@dataclass(frozen=True, repr=False)
class Config:
    """One service's options. `fixed` values win over the files and the environment."""

    conf: cfg.ConfigOpts
    files: Sequence[ConfigFile]
    folders: Sequence[Path]
    fixed: Values = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Iterable[str | os.PathLike[str]]) -> Self:
        """Read files, and the *.conf files of folders. Later ones win."""
        given = [Path(path).expanduser().absolute() for path in paths]
        folders = [path for path in given if path.is_dir()]
        files = [_parse(file) for path in given for file in (_conf_files(path) if path in folders else [path])]
        return cls(_ParsedConfigOpts(files, folders), files, folders)

    def with_fixed(self, values: Values) -> Self:
        return replace(self, fixed={**self.fixed, **values})

    def with_own_conf(self) -> Self:
        """Return the same config on a new `ConfigOpts`, on which no option is registered yet."""
        return replace(self, conf=_ParsedConfigOpts(self.files, self.folders))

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
            cause = "the value is not valid" if opt.secret else str(error).partition(" is not valid: ")[2]
        else:
            if opt.multi and (variable := _variable(section, opt.dest)) in os.environ:
                return [os.environ[variable]]  # oslo.config makes it a list of letters
            return opt.default if value is None else value  # an empty number is None
        raise self.bad_option(opt.dest, cause, section)

    def _is_default(self, section: str, opt: cfg.Opt) -> bool:
        where = self.conf.get_location(opt.dest, section)
        return where is None or where.location is cfg.Locations.opt_default

    def _files_setting(self, section: str, name: str) -> list[str]:
        return [str(file.path) for file in self.files if (section.lower(), name) in file.options]


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file that an operator wrote: UTF-8, or what its byte-order mark says, with any line ends."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise ConfigError(f"{path}: is not text; save the file as UTF-8")
    return io.StringIO(text, newline=None).read()


def default_paths(*programs: str) -> list[str]:
    """Return where a Glance deployment keeps the API's config, and after it that of any other program."""
    if folder := os.environ.get("OS_GLANCE_CONFIG_DIR", "").strip():
        optional = Path(folder, "glance-image-import.conf")
        files = [*([str(optional)] if optional.exists() else []), str(Path(folder, "glance-api.conf"))]
        return [*files, *cfg.find_config_dirs(PROJECT, "glance-api")]  # the variable moves only the files
    programs = ("glance-image-import", "glance-api", *programs)
    finders = (cfg.find_config_files, cfg.find_config_dirs)
    return list(dict.fromkeys(path for find in finders for name in programs for path in find(PROJECT, name)))


class _ParsedConfigOpts(cfg.ConfigOpts):
    """A `ConfigOpts` over files that are already parsed.

    Left alone, oslo.config opens files itself, in the locale's encoding, and fails at a byte-order mark. This class
    and `_parse` use three of its private names, which is why setup.cfg gives it an upper bound.
    """

    def __init__(self, files: Sequence[ConfigFile], folders: Sequence[Path]) -> None:
        super().__init__()
        self._parsed_files = files
        try:
            self([], project=PROJECT, prog="glance-api", default_config_files=[], default_config_dirs=[])
        except cfg.Error as error:
            raise ConfigError(f"{', '.join(str(file.path) for file in files)}: {error}") from None
        # Libraries look for their own files beside these.
        self.set_override("config_file", [str(file.path).replace("$", "$$") for file in files])
        self.config_dirs.extend(map(str, folders))

    def _parse_config_files(self) -> Any:
        namespace = super()._parse_config_files()
        for file in self._parsed_files:
            namespace._add_parsed_config_file(str(file.path), file.sections, file.folded)
        return namespace


def _parse(path: Path) -> ConfigFile:
    file = ConfigFile(path, read_text(path), {}, {})
    parser = cfg.ConfigParser(str(path), file.sections)
    parser._add_normalized(file.folded)
    try:
        iniparser.BaseParser.parse(parser, file.text.split("\n"))
    except iniparser.ParseError as error:
        # Do not quote the line, which may hold a password.
        raise ConfigError(f"{path}: line {error.lineno}: {error.msg}") from None
    return file


def _conf_files(folder: Path) -> list[Path]:
    try:  # a glob would take a folder that it may not read for an empty one
        return sorted(each for each in folder.iterdir() if each.match("[!.]*.conf"))
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None


def _variable(section: str, name: str) -> str:
    return f"OS_{section}__{name}".upper()
