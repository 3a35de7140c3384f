"""Reading a statement as one database would, with sqlglot.

The runner's tokenizer goes first, so that both agree on what is a string, a name or a comment. After it no quoted text
holds anything but word characters, and sqlglot can take none of it for code.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from glance_plugins.sql.upgrade import render

# Raw SQL is read once for each database, though it may be written for one. So a reading has others to fall back on.
_GRAMMARS = {
    "sqlite": ("sqlite", "postgres", "mysql"),
    "mysql": ("mysql", "postgres", "sqlite"),
    "postgresql": ("postgres", "mysql", "sqlite"),
}
# These would begin a comment or a string in another database's grammar.
_DEFUSED = {"#": "|", "$": "_", "-": "- "}
# Spellings that sqlglot lacks, and ones that it has for the same.
_SYNONYMS = {
    r"\) ?persistent\b": ") stored",
    r" add check ?\(": " add constraint unnamed check (",
    r" (not deferrable|match simple)\b": "",
    r" on only ": " on ",
}


class NotUnderstood(Exception):
    """A statement, or a part of one, has a form of which the gate knows nothing."""


@dataclass(frozen=True)
class Sql:
    """A statement or a part of one, with its words in lower case, one space for each gap, and names in "quotes"."""

    text: str
    dialect: str

    @classmethod
    def read(cls, statement: str, dialect: str) -> Self:
        pieces = []
        for kind, text in render.tokens(statement, dialect):
            if kind == "name" and text != "[]":
                pieces.append(f'"{name_of(text[1:-1])}"')
            elif kind == "string":
                pieces.append(f"'{_in_word_characters(text[1:-1])}'")
            else:
                pieces.append(_DEFUSED.get(text, text.lower()))
        return cls(" ".join("".join(pieces).split()), dialect)

    @property
    def words(self) -> str:
        """The text without what is quoted, and with one space between all tokens."""
        return " ".join(re.findall(r"\w+|/\*m?!|\S", re.sub(r"""(["'])\w*\1""", "?", self.text)))

    def with_text(self, text: str) -> Self:
        return replace(self, text=text)

    def split(self) -> list[Self]:
        """Split at the commas outside brackets."""
        parts, depth = [""], 0
        for each in self.text:
            depth += (each in "([") - (each in ")]")
            if each == "," and not depth:
                parts.append("")
            else:
                parts[-1] += each
        return [self.with_text(part.strip()) for part in parts]

    def parse(self, *, may_fall_back: bool = True) -> exp.Expr:
        for grammar in _GRAMMARS[self.dialect][: None if may_fall_back else 1]:
            text = self.text.replace('"', "`") if grammar == "mysql" else self.text
            for spelling, known in _SYNONYMS.items():
                text = re.sub(spelling, known, text)
            with suppress(SqlglotError), _quiet():
                tree, *more = sqlglot.parse(text, read=grammar)
                # A key that the parser took for something else would escape the rules.
                keys = self.words.split().count("references")
                if tree and not more and not tree.find(exp.Command) and len([*tree.find_all(exp.Reference)]) == keys:
                    return tree
        raise NotUnderstood


def name_of(name: str) -> str:
    """Return a table's or a column's name in the form in which the gate compares names."""
    return _in_word_characters(name.lower())


def _in_word_characters(text: str) -> str:
    return re.sub(r"\W", lambda match: f"_{ord(match[0]):x}_", text)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep sqlglot from warning of each statement that it does not know."""
    log = logging.getLogger("sqlglot")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
