"""Checks that statements may run while servers of two releases use the tables.

What is not known to be safe is refused.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from sqlalchemy import Column
from sqlalchemy.sql import visitors

from glance_core import Release
from glance_core.errors import one_line
from glance_core.ports import Phase
from glance_plugins.sql import baseline
from glance_plugins.sql.upgrade import render
from glance_plugins.sql.upgrade.release_path import ReleasePath
from glance_plugins.sql.upgrade.schemas import Revision, Schema

_NAME = r"(?:\w+ \. )?(\w+)"
_CREATE_TABLE = re.compile(rf"create table (?:if not exists )?{_NAME} (.*)")
_CREATE_INDEX = re.compile(
    rf"create (unique )?index (?:concurrently )?+(?:if not exists )?\w+ (?:using \w+ )?on (?:only )?{_NAME} .*"
)
_ALTER_TABLE = re.compile(rf"alter table (?:if exists )?(?:only )?{_NAME} (.*)")
_HARMLESS = re.compile(r"create (type|sequence|view) .*|comment on .*|alter type \w+ add value .*")
_DROP = re.compile(r"drop (table|index|view|type|sequence) (?:if exists )?(.*)")
_INSERT_VALUES = re.compile(rf"insert into {_NAME} (?:\( [\w ,]+ \) )?values (?!.*\b(?:select|update)\b).*")
_CHANGES_ROWS = re.compile(r"(update|delete|insert|replace|merge|truncate|copy|load|with)\b")
_ADD_RULE = re.compile(r"add (constraint|unique|primary|foreign|check|exclude)\b")
_ADD_COLUMN = re.compile(r"add (?!system |partition |fulltext |spatial )(?:column )?+(?:if not exists )?+(\w+) (.*)")
_DROP_COLUMN = re.compile(r"drop (?:column )?(?:if exists )?(\w+)(?: cascade| restrict)?")
_HARMLESS_CLAUSE = re.compile(r"algorithm (= )?(instant|nocopy|inplace)|lock (= )?none|comment (= )?''")
# Code in a comment, and words that lock, rebuild or extend a table in use, in whatever statement.
_NEVER_SAFE = re.compile(
    r"/\*m?!|\b(lock (= )?(exclusive|shared|default)|algorithm (= )?copy|partition of|inherits \()"
    r"|^alter .* partition by"
)
_CONSTANT_DEFAULT = re.compile(
    r"\bdefault (\( )*([bx] (?=''))?(''|([-+] )?[\d.]\w*(\.\d+)?|true|false|current_timestamp|now(?= \())"
    r"( \( (\d )?\))?( :: \w+( \( [\d ,]+\))?( \[ ])?)?( \))*( \w|$)"
)


def unsafe_changes(schema: Schema) -> list[str]:
    """Return the problems in a schema's revisions, each once, whichever database's SQL shows it."""
    problems = []
    for dialect in render.DIALECTS:
        checker = _StatementChecker(schema)
        for revision in sorted(schema.revisions, key=lambda each: (each.release, each.phase is Phase.CONTRACT)):
            try:
                statements = render.statements(revision, dialect)
            except Exception as error:
                found = [f"it gives no SQL for {dialect} (op is offline): {type(error).__name__}: {one_line(error)}"]
            else:
                found = [each for sql in statements for each in checker(revision, _plain(sql, dialect))]
            problems += [f"{revision.release} {revision.name}: {each}" for each in found]
    return list(dict.fromkeys(problems))


@dataclass
class _StatementChecker:
    """Checks statements in order, remembering the release that added each table and column."""

    schema: Schema
    added: dict[str, Release] = field(default_factory=dict)  # by `table` or `table.column`

    def __call__(self, revision: Revision, sql: str) -> Iterator[str]:
        if _NEVER_SAFE.search(sql):
            yield f"this is not known to be safe: {sql[:60]}"
        elif match := _CREATE_TABLE.fullmatch(sql):
            if (table := match[1].lower()) not in baseline.metadata.tables:
                self.added.setdefault(table, revision.release)
            if re.search(r"\b(select|as (\( )*(table|values|execute))\b", match[2]):
                yield f"a bulk data change fills {table}; use a DataMigration"
            yield from _restricting_keys(match[2])
        elif match := _CREATE_INDEX.fullmatch(sql):
            if match[1] and not self._is_new(match[2], revision):
                yield f"a new constraint on {match[2].lower()} may refuse what running servers write"
        elif match := _ALTER_TABLE.fullmatch(sql):
            for clause in _clauses(match[2]):
                yield from self._altering(revision, match[1].lower(), clause)
        elif match := _DROP.fullmatch(sql):
            for clause in _clauses(match[2]):
                name = re.match(rf"(?:concurrently )?{_NAME}", clause)
                yield from self._dropping(revision, name[1] if name else clause)
        elif (match := _INSERT_VALUES.fullmatch(sql)) and self._is_new(match[1], revision):
            return
        elif _CHANGES_ROWS.match(sql):
            yield f"a bulk data change ({sql.split()[0].upper()}); use a DataMigration"
        elif re.match(r"rename |alter .*\brename\b", sql):
            yield "a rename breaks running servers; add the new name, and drop the old one later"
        elif not _HARMLESS.fullmatch(sql):
            yield f"this is not known to be safe: {sql[:60]}"

    def _altering(self, revision: Revision, table: str, clause: str) -> Iterator[str]:
        is_in_use = not self._is_new(table, revision)
        yield from _restricting_keys(clause)
        # Only MySQL reserves these two words. Elsewhere they name a column.
        if re.fullmatch(r"add (index|key) [\w ]*\(.*\)( using \w+)?", clause) or _HARMLESS_CLAUSE.fullmatch(clause):
            return
        if _ADD_RULE.match(clause):
            if is_in_use:
                yield f"a new constraint on {table} may refuse what running servers write"
        elif match := _ADD_COLUMN.fullmatch(clause):
            self.added.setdefault(name := f"{table}.{match[1].lower()}", revision.release)
            if is_in_use:
                yield from _new_column(name, match[2])
        elif re.match(r"drop ((constraint|index|key|foreign key|check) (?!cascade$|restrict$)|primary key)", clause):
            yield from self._dropping(revision, f"{clause.removeprefix('drop ')} of {table}")
        elif match := _DROP_COLUMN.fullmatch(clause):
            yield from self._dropping(revision, f"{table}.{match[1]}")
        elif clause.startswith("rename") or re.match(r"change (column )?(?!column )(\w+) (?!\2 )", clause):
            yield f"a rename in {table} breaks running servers; add the new name, and drop the old one later"
        elif re.match(r"alter .* set not null|modify .* not null", clause):
            yield f"a type change or a new NOT NULL in {table} breaks running servers; add a column instead"
        elif re.match(r"(modify|change|convert) |alter .* type ", clause):
            yield f"a type change in {table} breaks running servers; add a column instead"
        else:
            yield f"this is not known to be safe: alter table {table} {clause[:60]}"

    def _dropping(self, revision: Revision, name: str) -> Iterator[str]:
        name, tables = name.lower(), [*self.schema.tables, *baseline.metadata.tables.values()]
        if revision.phase is Phase.EXPAND:
            yield f"a drop of {name} in an expand revision"
        elif revision.last_used is None:
            yield f"a drop of {name} must state the release in which it was last_used"
        elif name in _names(column for table in tables for column in table.columns):
            yield f"a drop of {name} comes too early: this release's tables still have it"
        else:
            readers = (each for each in self.schema.data_migrations if name in _names(visitors.iterate(each.rows)))
            since = self.added.get(name) or self.added.get(name.partition(".")[0]) or revision.last_used
            used = max(revision.last_used, since, *(each.release for each in readers))
            path = ReleasePath.of(self.schema)
            if not path.is_beyond_one_step(used, revision.release):
                is_dated = path.is_dated and used.is_dated
                wait = used.next().next() if is_dated else "the second step after it; name the first in Schema.steps"
                yield f"a drop of {name} comes too early: {used} uses it, so it must wait for {wait}"

    def _is_new(self, table: str, revision: Revision) -> bool:
        return revision.phase is Phase.EXPAND and self.added.get(table.lower()) == revision.release


def _new_column(name: str, definition: str) -> Iterator[str]:
    if re.search(r"\bnot null\b|\bprimary key\b", definition) and not _CONSTANT_DEFAULT.search(definition):
        yield f"{name} is NOT NULL without a default, so running servers could not insert"
    elif re.search(r"\b(unique|references|key|check)\b", definition):
        yield f"a new constraint on {name} may refuse what running servers write"
    elif re.search(r"\b(\w*serial\d?|auto_increment|generated|stored|persistent)\b", definition) or (
        re.search(r"\bdefault (?!null\b)", definition) and not _CONSTANT_DEFAULT.search(definition)
    ):
        yield f"a bulk data change computes {name} for every row; use a DataMigration"


def _restricting_keys(sql: str) -> Iterator[str]:
    for table, actions in re.findall(rf"\breferences {_NAME}(?: \([^)]*\))?([^,]*)", sql):
        if table.lower() in baseline.metadata.tables and not re.search(r"on delete (cascade|set null)", actions):
            yield f"a foreign key to {table.lower()} would stop purges; give it ON DELETE CASCADE"


def _names(elements: Iterable[object]) -> set[str]:
    columns = [each for each in elements if isinstance(each, Column)]
    names = (name for each in columns for name in (each.table.name, f"{each.table.name}.{each.name}"))
    return {re.sub(r"[^\w.]", "_", name).lower() for name in names}


def _plain(sql: str, dialect: str) -> str:
    """Normalise a statement: one space between tokens, strings emptied, and lower case.

    Quoted names are put in upper case, so that none is taken for a keyword.
    """
    words = []
    for kind, text in render.tokens(sql, dialect):
        if kind == "name":
            words.append(re.sub(r"\W", "_", text[1:-1]).upper())
        else:
            words += ["''"] if kind == "string" else text.lower().split()
    return " ".join(words)


def _clauses(sql: str) -> list[str]:
    """Split at the commas outside brackets."""
    depths = accumulate((each == "(") - (each == ")") for each in sql)
    marked = "".join(";" if each == "," and not depth else each for each, depth in zip(sql, depths, strict=True))
    return [clause.strip() for clause in marked.split(";")]
