"""Reading config files into a ConfigOpts, with errors that an operator can act on."""

import codecs
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oslo_config import cfg, iniparser

from glance_core.errors import ConfigError

PROJECT = "glance"
MAX_FILE_BYTES = 4 << 20
_COMMENT = re.compile(r"^[#;].*", re.MULTILINE)
_MARKS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str
    options: set[tuple[str, str]]  # (section in lower case, name)


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file that an operator wrote, as any editor may have saved it."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode(_MARKS.get(data[:2], "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise ConfigError(f"{path}: is not text; save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def default_paths(*programs: str) -> list[str]:
    """Where a Glance deployment keeps the API's config, and after it that of any other program."""
    if folder := os.environ.get("OS_GLANCE_CONFIG_DIR", "").strip():
        optional = Path(folder, "glance-image-import.conf")
        return [*([str(optional)] if optional.exists() else []), str(Path(folder, "glance-api.conf"))]
    programs = ("glance-image-import", "glance-api", *programs)
    finders = (cfg.find_config_files, cfg.find_config_dirs)
    return list(dict.fromkeys(path for find in finders for name in programs for path in find(PROJECT, name)))


def parse(conf: cfg.ConfigOpts, paths: Sequence[str | os.PathLike[str]]) -> list[ConfigFile]:
    """Parse files, and the *.conf files of folders, into `conf`. Later ones win."""
    files: list[ConfigFile] = []
    folders: list[Path] = []
    for path in (Path(given).expanduser().absolute() for given in paths):
        if path.is_dir():
            folders.append(path)
            files += [_checked(each) for each in _conf_files(path)]
        else:
            files.append(_checked(path))
    # oslo.config opens files itself, in the locale's encoding, so it gets decoded copies.
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, str(number)) for number in range(len(files))]
        for copy, file in zip(copies, files, strict=True):
            try:
                copy.write_text(_COMMENT.sub("#", file.text))
            except UnicodeEncodeError:
                raise ConfigError(f"{file.path}: has text that this locale cannot hold; set PYTHONUTF8=1") from None
        try:
            arguments = [f"--config-file={copy}" for copy in copies]
            conf(arguments, project=PROJECT, prog="glance-api", default_config_files=[], default_config_dirs=[])
        except cfg.Error as error:
            raise ConfigError(f"{', '.join(map(str, paths))}: {error}") from None
    # `find_file` looks beside each entry of this option, from the last to the first.
    neighbours = [*(file.path for file in files), *(folder / "*.conf" for folder in reversed(folders))]
    conf.set_override("config_file", [str(path).replace("$", "$$") for path in neighbours])
    return files


def _conf_files(folder: Path) -> list[Path]:
    try:  # a glob would take a folder that it may not read for an empty one
        return sorted(each for each in folder.iterdir() if each.match("[!.]*.conf"))
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None


def places(conf: cfg.ConfigOpts, name: str, *, confined: bool) -> list[str]:
    """The paths that `conf.find_file` tries; if `confined`, only those beside the config."""
    folders = [os.path.dirname(path) for path in reversed(conf.config_file)]
    if not confined:
        folders += map(os.path.expanduser, (f"~/.{PROJECT}", "~", f"/etc/{PROJECT}", "/etc"))
    return list(dict.fromkeys(os.path.join(folder, name) for folder in folders))


def read_option(conf: cfg.ConfigOpts, files: Sequence[ConfigFile], section: str, opt: cfg.Opt) -> Any:
    try:
        value = (conf if section == "DEFAULT" else conf[section])[opt.dest]
    except (cfg.NoSuchOptError, cfg.TemplateSubstitutionError, RecursionError):
        cause = "a $ in the value starts the name of another option; write $$ for a dollar sign"
    except (cfg.Error, ValueError) as error:
        cause = "the value is not valid" if opt.secret else str(error).partition(" is not valid: ")[2]
    else:
        if opt.multi and (variable := _variable(section, opt.dest)) in os.environ:
            return [os.environ[variable]]  # oslo.config makes it a list of letters
        return opt.default if value is None else value  # an empty number is None
    raise option_error(files, section, opt.dest, cause)


def sets(files: Sequence[ConfigFile], section: str, name: str) -> bool:
    return any((section.lower(), name) in file.options for file in files)


def option_error(files: Sequence[ConfigFile], section: str, name: str, cause: str) -> ConfigError:
    sources = [str(file.path) for file in files if (section.lower(), name) in file.options]
    if (variable := _variable(section, name)) in os.environ:
        sources.append(f"environment variable {variable}")
    source = f"{sources[-1]}: " if sources else ""
    return ConfigError(f"{source}[{section}] {name}: {' '.join(cause.split())}")


def _variable(section: str, name: str) -> str:
    return f"OS_{section}__{name}".upper()


def _checked(path: Path) -> ConfigFile:
    text = read_text(path)
    sections: dict[str, dict[str, list[str]]] = {}
    try:
        iniparser.BaseParser.parse(cfg.ConfigParser(str(path), sections), text.split("\n"))
    except iniparser.ParseError as error:
        # Not the line itself, which may hold a password.
        raise ConfigError(f"{path}: line {error.lineno}: {error.msg}") from None
    options = {(section.lower(), name) for section, names in sections.items() for name in names}
    return ConfigFile(path, text, options)
