"""One config file: its text, and its sections as oslo.config's parser gives them."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import webencodings
from oslo_config import cfg, iniparser

from glance_core.errors import ConfigError
from glance_core.runtime.typed import scalars
from glance_core.runtime.typed.written import Written

MAX_FILE_BYTES = 4 << 20

Sections = dict[str, dict[str, list[str]]]


@dataclass(frozen=True)
class ConfigFile:
    """One parsed file. `folded` is `sections` with the sections' names as oslo.config looks them up."""

    path: Path
    sections: Sections
    folded: Sections

    @classmethod
    def read(cls, path: Path) -> Self:
        file = cls(path, {}, {})
        try:
            iniparser.BaseParser.parse(_Parser(file), read_text(path).split("\n"))
        except iniparser.ParseError as error:
            # Do not quote the line, which may hold a password.
            raise ConfigError(f"{path}: line {error.lineno}: {error.msg}") from None
        return file

    def by_section(self) -> Sections:
        """Return the values of each option, with its section in lower case."""
        return {section.lower(): names for section, names in self.folded.items() if section != "default"}

    def values_of(self, name: str, section: str | None = None) -> Iterator[str]:
        """Yield the words that an option is set to, in one section or in any."""
        for each, names in self.by_section().items():
            if section in (None, each):
                yield from (scalars.word(value.partition("\n")[0]) for value in names.get(name, ()))


class _Parser(cfg.ConfigParser):
    """oslo.config's parser, which here also keeps quotes, and takes a comment after a section's name."""

    def __init__(self, file: ConfigFile) -> None:
        super().__init__(str(file.path), file.sections)
        self._file, self._first_line = file, ""

    def _get_section(self, line: str) -> str:
        header = re.fullmatch(r"\[\s*([^\]]*?)\s*\]\s*(?:[#;].*)?", line)
        return super()._get_section(f"[{header[1]}]" if header else line)

    def _split_key_value(self, line: str) -> tuple[str, list[str]]:
        self._first_line = re.split("[=:]", line, maxsplit=1)[-1].strip()
        return super()._split_key_value(line)

    def assignment(self, key: str, value: list[str]) -> None:
        if not self.section:
            raise self.error_no_section()
        written = Written.of("\n".join(value), "\n".join([self._first_line, *value[1:]]))
        self.sections[self.section].setdefault(key, []).append(written)
        # To Glance, [default] is not [DEFAULT], and may be a store's section. Here it is both.
        folded = {self.section if self.section == "DEFAULT" else self.section.lower()}
        for section in folded | {"DEFAULT"} if "default" in folded else folded:
            self._file.folded.setdefault(section, {}).setdefault(key, []).append(written)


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
