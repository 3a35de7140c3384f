"""Rendering a revision as SQL. The runner and `MigrationGate` both use this text, so what is checked is what runs."""

import re
from collections.abc import Iterator
from io import StringIO

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from glance_plugins.sql.upgrade.schemas import Revision

DIALECTS = ("sqlite", "mysql", "postgresql")

_PLAIN, _ESCAPED = r"'(?:[^']|'')*+'", r"'(?:[^'\\]|\\.|'')*+'"
# A comment, a string and a quoted name, as each database reads them. MySQL runs what is in /*! */.
_QUOTING = {
    "sqlite": (r"--[^\n]*|/\*.*?\*/", _PLAIN, r'"[^"]*"|`[^`]*`|\[[^]]*]'),
    "mysql": (r"(?:--(?!\S)|#)[^\n]*|/\*(?!M?!).*?\*/", _ESCAPED, r'"(?:[^"\\]|\\.)*"|`[^`]*`'),
    "postgresql": (
        r"--[^\n]*|/\*(?:(?!/\*).)*?\*/",
        rf"{_PLAIN}|[eE]{_ESCAPED}|(?P<tag>\$\w*\$).*?(?P=tag)",
        r'"[^"]*"|`[^`]*`',
    ),
}
_OTHER = r"(?P<code>/\*M?!)|(?P<unclosed>['\"`]|/\*)|\d*\.\d+|\w[\w$]*|::|."
_HAS_A_BODY = re.compile(
    r"\s*create\s+((or\s+replace|definer\s*=\s*\S+|temp\w*)\s+)*(trigger|procedure|function|event)\b.*\bbegin\b",
    re.IGNORECASE | re.DOTALL,
)


class _Statements(StringIO):
    """An output buffer that collects alembic's statements. Alembic writes each in one piece."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[str] = []

    def write(self, text: str) -> int:
        self.written.append(text.strip().rstrip(";"))
        return len(text)


def statements(revision: Revision, dialect: str) -> list[str]:
    output = _Statements()
    context = MigrationContext.configure(
        dialect_name=dialect,
        dialect_opts={"paramstyle": "named"},  # the other styles double each %
        opts={"as_sql": True, "literal_binds": True, "output_buffer": output, "transactional_ddl": False},
    )
    revision.upgrade(Operations(context))
    return [statement for sql in output.written for each in _split(sql, dialect) if (statement := each.strip())]


def tokens(sql: str, dialect: str) -> Iterator[tuple[str | None, str]]:
    """Yield each token as its kind and its text. The kind is comment, string, name, code or None."""
    comment, string, name = _QUOTING[dialect]
    for token in re.finditer(f"(?P<comment>{comment})|(?P<string>{string})|(?P<name>{name})|{_OTHER}", sql, re.DOTALL):
        if token.lastgroup == "unclosed":
            raise ValueError(f"a quote or a comment is not closed, or comments are nested: {sql[token.start() :]:.40}")
        yield token.lastgroup, token[0]


def _split(sql: str, dialect: str) -> list[str]:
    """Split SQL into statements, dropping comments, which would hide from the runner what kind each is."""
    parts = [""]
    for kind, text in tokens(sql, dialect):
        if text == ";" and not _HAS_A_BODY.match(parts[-1]):
            parts.append("")
        else:
            parts[-1] += " " if kind == "comment" else text
    return parts
