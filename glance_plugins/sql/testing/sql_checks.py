"""Checks that statements may run while servers of two releases use the tables.

What is not known to be safe is refused.
"""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import sqlalchemy as sa
from sqlalchemy.schema import CreateTable
from sqlalchemy.sql import visitors
from sqlglot import exp

from glance_core import Release
from glance_core.errors import one_line
from glance_core.ports import Phase
from glance_plugins.sql import baseline
from glance_plugins.sql.testing.foreign_keys import refusing_keys
from glance_plugins.sql.testing.parsing import NotUnderstood, Sql, name_of
from glance_plugins.sql.testing.tables import Column, Table, table_in
from glance_plugins.sql.upgrade import render, revisions
from glance_plugins.sql.upgrade.history import CORE, ledger
from glance_plugins.sql.upgrade.release_path import ReleasePath
from glance_plugins.sql.upgrade.schemas import Revision, Schema
from glance_plugins.sql.upgrade.turn import turns

_CHANGING_ROWS = ("update", "delete", "insert", "replace", "merge", "truncate", "copy", "load", "with")
_RENAME = "breaks running servers; add the new name, and drop the old one later"
# Code in a comment, and words that lock, rebuild or extend a table in use, in whatever statement.
_NEVER_SAFE = re.compile(
    r"/\*m?!|\b(lock (= )?(exclusive|shared|default)|algorithm (= )?copy|partition of|inherits \()"
    r"|^alter .* partition by"
)
# What sqlglot has no grammar for, and is told by its first or last words alone.
_HARMLESS = re.compile(r"create (type|sequence|view) .*|comment on .*|alter type \S+ (\. \S+ )?add value .*")
_HARMLESS_CLAUSE = re.compile(r"algorithm (= )?(instant|nocopy|inplace)|lock (= )?none|comment (= )?\?")
_INDEX_OPTIONS = re.compile(r" using (btree|hash)\b| (algorithm|lock)[ =]+\w+| with parser \w+")
_DROP_RULE = re.compile(r"drop ((constraint|index|key|foreign key|check) (?!cascade$|restrict$)|primary key$)")
# Another database's grammar would take these for a new column.
_NO_COLUMN_ON_MYSQL = re.compile(r"add (system|partition|period|fulltext|spatial|vector|index|key) ")
_ALTER_TABLE = re.compile(r"""(alter table (?:if exists )?(?:only )?(?:[\w$"']+ ?\. ?)?[\w$"']+) ?(.*)""")


def unsafe_changes(schema: Schema) -> list[str]:
    """Return the problems in a schema's revisions, each once, whichever database's SQL shows it."""
    problems: dict[tuple[Release, str], str] = {}
    for dialect in render.DIALECTS:
        tables = copy.deepcopy(_existing_tables(dialect, with_the_cores=schema.name != CORE))
        for revision in sorted(schema.revisions, key=lambda each: (each.release, each.phase is Phase.CONTRACT)):
            for problem in _RevisionChecker(schema, revision, tables).problems(dialect):
                problems.setdefault((revision.release, problem), f"{revision.release} {revision.name}: {problem}")
    return list(problems.values())


@cache
def _existing_tables(dialect: str, *, with_the_cores: bool) -> dict[str, Table]:
    """Return the tables that are there before a schema's first revision."""
    tables: dict[str, Table] = {}
    for known in (*baseline.metadata.tables.values(), ledger, turns):
        statement = CreateTable(known).compile(dialect=sa.make_url(f"{dialect}://").get_dialect()())
        table = tables[known.name] = Table(name=known.name)
        for element in Sql.read(str(statement), dialect).parse().this.expressions:
            table.add(element, None)
    if with_the_cores:
        for revision in revisions.SCHEMA.revisions:
            list(_RevisionChecker(revisions.SCHEMA, revision, tables).problems(dialect))
        for table in tables.values():  # a plugin's releases are its own, even where they have the core's names
            table.made = table.added = None
            table.columns = {name: replace(column, added=None) for name, column in table.columns.items()}
            table.keys = [replace(key, added=None) for key in table.keys]
    return tables


class _RevisionChecker:
    """Checks one revision's statements in order, and applies them to `tables`."""

    def __init__(self, schema: Schema, revision: Revision, tables: dict[str, Table]) -> None:
        self._schema, self._revision, self._release, self._tables = schema, revision, revision.release, tables

    def problems(self, dialect: str) -> Iterator[str]:
        try:
            statements = render.statements(self._revision, dialect)
        except Exception as error:
            yield f"it gives no SQL for {dialect} (op is offline): {type(error).__name__}: {one_line(error)}"
            return
        for statement in statements:
            sql = Sql.read(statement, dialect)
            try:
                yield from self._statement(sql)
            except NotUnderstood:
                yield f"this is not known to be safe: {sql.text[:80]}"
        yield from refusing_keys(self._tables, self._release)

    def _statement(self, sql: Sql) -> Iterator[str]:
        verb = (words := sql.words).partition(" ")[0]
        if _NEVER_SAFE.search(words):
            raise NotUnderstood
        if words.startswith("create table "):
            yield from self._creating_table(sql)
        elif words.startswith(("create index ", "create unique index ")):
            yield from self._creating_index(sql)
        elif match := _ALTER_TABLE.fullmatch(sql.text):
            for clause in sql.with_text(match[2]).split():
                yield from self._altering(match[1], clause)
        elif verb == "drop":
            yield from self._dropping_objects(sql)
        elif verb in _CHANGING_ROWS:
            if not (verb == "insert" and self._fills_a_new_table(sql)):
                yield f"a bulk data change ({verb.upper()}); use a DataMigration"
        elif verb == "rename" or (verb == "alter" and " rename " in words):
            yield f"a rename {_RENAME}"
        elif not _HARMLESS.fullmatch(words):
            raise NotUnderstood

    def _creating_table(self, sql: Sql) -> Iterator[str]:
        if re.search(r"\b(select|as (\( )*(table|values|execute))\b", sql.words):
            yield "a bulk data change fills a new table; use a DataMigration"
            return
        create = sql.parse()
        if not isinstance(create.this, exp.Schema) or create.expression or create.find(exp.LikeProperty):
            raise NotUnderstood
        named, may_exist = table_in(create), create.args.get("exists")
        if (name := named.name.lower()) in self._tables and not may_exist:
            yield f"the table {name} exists already"  # and on MySQL the runner would take the statement for done
        is_ours = not may_exist and self._revision.phase is Phase.EXPAND
        table = Table(name=name, namespace=named.db.lower(), made=self._release if is_ours else None)
        table.added = self._release
        for element in create.this.expressions:
            table.add(element, self._release)
        if self._tables.setdefault(name, table) is not table:
            self._tables[name].keys += table.keys

    def _creating_index(self, sql: Sql) -> Iterator[str]:
        create = sql.with_text(_INDEX_OPTIONS.sub("", sql.text)).parse()
        # Without a name, the runner could not build it while others write.
        if not isinstance(create.this, exp.Index) or not create.this.name or not create.this.args.get("table"):
            raise NotUnderstood
        if create.args.get("unique") and not self._is_new(named := create.this.args["table"]):
            yield f"a new constraint on {named.name.lower()} may refuse what running servers write"

    def _fills_a_new_table(self, sql: Sql) -> bool:
        if {"select", "update", "table"} & set(sql.words.split()):
            return False
        insert = sql.parse()
        return isinstance(insert.expression, exp.Values) and self._is_new(table_in(insert))

    def _altering(self, head: str, clause: Sql) -> Iterator[str]:
        named = table_in(clause.with_text(f"{head} drop column x").parse())
        table = self._tables.setdefault(named.name.lower(), Table(name=named.name.lower()))
        if _HARMLESS_CLAUSE.fullmatch(clause.words):
            return
        if _DROP_RULE.match(clause.words):
            rule = clause.text.removeprefix("drop ").replace('"', "")
            yield from self._dropping(f"{rule} of {table.name}", None)
            return
        if clause.words.startswith("rename "):
            yield f"a rename in {table.name} {_RENAME}"
            return
        if clause.words.startswith("convert "):
            yield f"a type change in {table.name} breaks running servers; add a column instead"
            return
        is_mysqls_own = clause.dialect == "mysql" and _NO_COLUMN_ON_MYSQL.match(clause.words)
        alter = clause.with_text(f"{head} {clause.text}").parse(may_fall_back=not is_mysqls_own)
        if not alter.args.get("actions") or alter.args.get("options"):
            raise NotUnderstood
        for action in alter.args["actions"]:
            if isinstance(action, exp.ColumnDef | exp.AddConstraint):
                yield from self._adding(table, action, is_in_use=not self._is_new(named))
            elif isinstance(action, exp.AlterColumn | exp.ModifyColumn):
                yield from self._changing_column(table, action)
            elif isinstance(action, exp.Drop) and action.args.get("kind") == "COLUMN":
                for name in _dropped(action):
                    column = table.columns.pop(name, None)
                    yield from self._dropping(f"{table.name}.{name}", column.added if column else table.added)
            else:
                raise NotUnderstood

    def _adding(self, table: Table, element: exp.Expr, *, is_in_use: bool) -> Iterator[str]:
        table.add(element, self._release)
        if not is_in_use:
            return
        if isinstance(element, exp.AddConstraint):
            for each in element.expressions:
                if not isinstance(each, exp.IndexColumnConstraint):
                    yield f"a new constraint on {table.name} may refuse what running servers write"
                elif each.args.get("kind"):  # a full-text or spatial index is not built while others write
                    raise NotUnderstood
            return
        column = Column.of(element, self._release)
        name = f"{table.name}.{column.name}"
        if column.is_required and not column.has_constant_default:
            yield f"{name} is NOT NULL without a default, so running servers could not insert"
        elif column.has_rule:
            yield f"a new constraint on {name} may refuse what running servers write"
        if column.is_computed or (column.default and not column.has_constant_default):
            yield f"a bulk data change computes {name} for every row; use a DataMigration"

    def _changing_column(self, table: Table, change: exp.Expr) -> Iterator[str]:
        """Allow a column to lose NOT NULL, and on MySQL to be restated as it is."""
        said = {key for key, value in change.args.items() if value is not None and value is not False} - {"this"}
        old = table.columns.get(name := change.this.name.lower())
        if old and table.made is None and self._release in (table.added, old.added):
            old = None  # it came with IF NOT EXISTS or into a table that we do not know, so it may be otherwise
        type_change = f"a type change in {table.name} breaks running servers; add a column instead"
        if isinstance(change, exp.ModifyColumn):
            new = Column.of(change.this, None)
            if "rename_from" in said and change.args["rename_from"].name.lower() != name:
                yield f"a rename in {table.name} {_RENAME}"
            elif new.has_rule:
                yield f"a new constraint on {table.name}.{name} may refuse what running servers write"
            elif old is None or new.shape != old.shape:
                yield f"{type_change}. MySQL's MODIFY must repeat the type, default and collation that {name} has"
            is_required = new.is_required
        elif "dtype" in said:
            yield type_change
            return
        elif change.args.get("allow_null") is not None:
            is_required = not change.args["allow_null"]
        else:
            raise NotUnderstood
        is_restated = isinstance(change, exp.ModifyColumn) and old and (old.is_required or name in table.primary_key)
        if is_required and not is_restated:
            yield f"a new NOT NULL on {table.name}.{name} breaks running servers; add a column instead"
        elif not is_required and name in table.primary_key:
            yield f"{table.name}.{name} is in the primary key, so it must stay NOT NULL"
        elif old:
            old.is_required = is_required

    def _dropping_objects(self, sql: Sql) -> Iterator[str]:
        drop = sql.parse()
        kind = drop.args.get("kind")
        # With CASCADE, a type takes the columns that have it along, and a sequence their defaults.
        if kind not in ("TABLE", "INDEX", "VIEW", *(() if drop.args.get("cascade") else ("TYPE", "SEQUENCE"))):
            raise NotUnderstood
        for name in _dropped(drop):
            table = self._tables.pop(name, None) if kind == "TABLE" else None
            yield from self._dropping(name, table.added if table else None)

    def _dropping(self, name: str, since: Release | None) -> Iterator[str]:
        schema, revision = self._schema, self._revision
        tables = [*schema.tables, *revisions.SCHEMA.tables, ledger, turns]
        if revision.phase is Phase.EXPAND:
            yield f"a drop of {name} in an expand revision"
        elif revision.last_used is None:
            yield f"a drop of {name} must state the release in which it was last_used"
        elif name in _names(column for table in tables for column in table.columns):
            yield f"a drop of {name} comes too early: this release's tables still have it"
        else:
            readers = (each for each in schema.data_migrations if name in _names(visitors.iterate(each.rows)))
            used = max(revision.last_used, since or revision.last_used, *(each.release for each in readers))
            path = ReleasePath.of(schema)
            if not path.is_beyond_one_step(used, revision.release):
                is_dated = path.is_dated and used.is_dated
                wait = used.next().next() if is_dated else "the second step after it; name the first in Schema.steps"
                yield f"a drop of {name} comes too early: {used} uses it, so it must wait for {wait}"

    def _is_new(self, named: exp.Table) -> bool:
        table = self._tables.get(named.name.lower())
        is_same = table is not None and (table.made, table.namespace) == (self._release, named.db.lower())
        return is_same and self._revision.phase is Phase.EXPAND


def _dropped(drop: exp.Expr) -> list[str]:
    if not (names := [each.name.lower() for each in drop.args.get("tables") or ()]) or not all(names):
        raise NotUnderstood
    return names


def _names(elements: Iterable[object]) -> set[str]:
    columns = [(name_of(each.table.name), name_of(each.name)) for each in elements if isinstance(each, sa.Column)]
    return {name for table, column in columns for name in (table, f"{table}.{column}")}
