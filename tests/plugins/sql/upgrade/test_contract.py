"""The built-in upgrade runner passes its suite, on a plugin's table whose next release renames a column."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
import sqlalchemy as sa

from glance_core import Release
from glance_core.ports import Phase
from glance_core.testing import UpgradeRunnerContract
from glance_core.testing._service import context_in
from glance_plugins.sql import DataMigration, Revision, Schema
from glance_plugins.sql.upgrade.runner import AlembicRunner

FIRST = Release(2027, 1)
SECOND = FIRST.next()
notes = sa.Table(
    "notes", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), sa.Column("old", sa.Text), sa.Column("new")
)


def create(op):
    op.create_table("notes", sa.Column("id", sa.Integer, primary_key=True), sa.Column("old", sa.Text))


def move(connection, rows):
    for row in rows:
        connection.execute(notes.update().where(notes.c.id == row.id).values(new=row.old.upper(), old=None))


BEFORE = Schema(
    name="notes",
    release=FIRST,
    tables=[],
    revisions=[Revision(name="create", release=FIRST, phase=Phase.EXPAND, upgrade=create)],
)
AFTER = replace(
    BEFORE,
    release=SECOND,
    revisions=[
        *BEFORE.revisions,
        Revision(
            name="add",
            release=SECOND,
            phase=Phase.EXPAND,
            upgrade=lambda op: op.add_column("notes", sa.Column("new", sa.Text)),
        ),
        Revision(
            name="index",
            release=SECOND,
            phase=Phase.CONTRACT,
            upgrade=lambda op: op.create_index("ix_notes_new", "notes", ["new"]),
        ),
    ],
    data_migrations=[
        DataMigration(
            name="rename",
            release=SECOND,
            rows=sa.select(notes.c.id, notes.c.old).where(notes.c.old.is_not(None)),
            move=move,
        )
    ],
)


def context_with(schema, folder):
    return context_in(folder, {}, {"migrations": {"notes": lambda context: schema}})


def query(folder, statement):
    with closing(sqlite3.connect(folder / "glance.sqlite")) as database, database:
        return database.execute(statement).fetchall()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    with closing(context_with(BEFORE, folder)) as context:
        AlembicRunner(context).sync()
    query(folder, "insert into notes values (1, 'a'), (2, 'b'), (3, 'c')")
    return folder


class TestAlembicRunner(UpgradeRunnerContract):
    @pytest.fixture
    def open_runner(self, template, tmp_path):
        shutil.copytree(template, tmp_path, dirs_exist_ok=True)
        contexts = []

        def open_runner(schema=AFTER, folder=tmp_path):
            contexts.append(context_with(schema, folder))
            return AlembicRunner(contexts[-1])

        yield open_runner
        for context in contexts:
            context.close()

    @pytest.fixture
    def contents(self, open_runner, tmp_path):
        indexes = "select name from sqlite_master where tbl_name = 'notes' and type = 'index'"
        return lambda: (query(tmp_path, "select * from notes"), query(tmp_path, indexes))

    @pytest.fixture
    def upgraded(self):
        return [(1, None, "A"), (2, None, "B"), (3, None, "C")], [("ix_notes_new",)]

    @pytest.fixture
    def empty_runner(self, open_runner, tmp_path):
        return open_runner(folder=tmp_path / "empty")

    @pytest.fixture
    def foreign_runner(self, open_runner, tmp_path):
        query(tmp_path, "update alembic_version set version_num = 'queens_contract01'")
        return open_runner()

    @pytest.fixture
    def failing_runner(self, open_runner):
        (migration,) = AFTER.data_migrations
        runner = open_runner(replace(AFTER, data_migrations=[replace(migration, move=lambda *_: 1 / 0)]))
        runner.run(Phase.EXPAND)
        return runner

    @pytest.fixture
    def crash(self):
        @contextmanager
        def crash(left):
            def count(connection, cursor, statement, *rest):
                nonlocal left
                if statement.split()[0].upper() in ("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP"):
                    left -= 1
                    if left <= 0:
                        raise RuntimeError("crash")

            sa.event.listen(sa.Engine, "before_cursor_execute", count)
            try:
                yield
            finally:
                sa.event.remove(sa.Engine, "before_cursor_execute", count)

        return crash
