"""The order of the phases, and what they do about rows and servers. tests/upgrade has the runs with real servers."""

import re
from dataclasses import replace

import pytest
from sqlalchemy import Column, ForeignKey, Integer, MetaData, NullPool, String, Table, create_engine, select
from sqlalchemy.exc import IntegrityError

from glance_core import Glance, PluginContext, Release
from glance_core.errors import ConfigError
from glance_core.ports import Phase
from glance_core.runtime.discovery import Loader
from glance_plugins.cli import manage
from glance_plugins.sql import DataMigration, Revision, Schema
from glance_plugins.sql.upgrade import backfill, history
from tests.plugins.sql.upgrade.test_sync import make_as_glance
from tests.support.client import until
from tests.support.config import write_config
from tests.support.databases import run_sql
from tests.support.programs import ROOT

N, N1, N2 = map(Release.parse, ("2030.1", "2030.2", "2031.1"))
notes = Table(
    "notes", MetaData(), Column("id", Integer, primary_key=True), Column("old", String(9)), Column("new", String(9))
)


def copy(connection, rows):
    connection.execute(notes.update().where(notes.c.id.in_([row.id for row in rows])).values(new=notes.c.old))


def create(op):
    op.create_table("notes", Column("id", Integer, primary_key=True), Column("old", String(9)))
    op.add_column("notes", Column("new", String(9), comment="100% :text"))


class Site:
    def __init__(self, url, etc, capsys, monkeypatch):
        self.url, self.etc, self._capsys, self._monkeypatch = url, etc, capsys, monkeypatch

    def db(self, *words):
        status = manage.main(["--config-dir", str(self.etc), "db", *words])
        self.said = "".join(self._capsys.readouterr())
        return status

    def install(self, release, *, move=copy, more=()):
        """Make this release of a plugin the installed one."""
        schema = Schema(
            name="notes",
            release=release,
            tables=[notes],
            revisions=[Revision(name="first", release=N, phase=Phase.EXPAND, upgrade=create), *more],
            data_migrations=[
                DataMigration(name="copy", release=N, rows=select(notes.c.id).where(notes.c.new.is_(None)), move=move)
            ],
        )
        self.use(schema)

    def use(self, schema):
        names, load = Loader.names, PluginContext.load
        patch = self._monkeypatch.setattr
        patch(Loader, "names", lambda it, group: ["notes"] if group == history.GROUP else names(it, group))
        patch(
            PluginContext,
            "load",
            lambda it, group, name, **how: schema if group == history.GROUP else load(it, group, name, **how),
        )

    def add_old_rows(self, count):
        run_sql(self.url, "INSERT INTO notes (old) VALUES " + ", ".join(["('text')"] * count))

    def serving(self):
        count = "SELECT count(*) FROM glance_core_servers"
        before = run_sql(self.url, count)
        glance = Glance.from_config(self.etc)
        glance.keep_recovering()
        until(lambda: run_sql(self.url, count) != before)
        return glance


@pytest.fixture
def site(new_database, tmp_path, capsys, monkeypatch):
    url = new_database()
    monkeypatch.setattr(backfill, "CHUNK", 2)
    return Site(url, write_config(tmp_path, database=url), capsys, monkeypatch)


@pytest.mark.parametrize("is_of_glance", [True, False], ids=["of glance", "empty"])
def test_each_phase_waits_for_the_one_before_and_can_be_repeated(site, is_of_glance):
    if is_of_glance:
        make_as_glance(site.url)
    phases = ["expand", "migrate", "contract"]

    for position, phase in enumerate(phases):
        for later in phases[position + 1 :]:
            assert site.db(later) == 1
            assert f"first run: glance-manage db {phase}" in site.said
        assert site.db("check") == 3 + position
        assert [site.db(each) for each in (phase, *phases[: position + 1], "version")] == [0] * (position + 3)
        assert site.said == f"2027_1_{phase}\n"
        Glance.from_config(site.etc).close()

    assert (site.db("check"), site.db("upgrade"), site.db("sync", "heads"), site.db("sync", "pike01")) == (0, 0, 0, 1)


def test_another_release_than_the_expected_one_changes_nothing(site, monkeypatch):
    monkeypatch.setenv("OS_UPGRADE__EXPECTED_RELEASE", "2026.2")

    assert {site.db(each) for each in ("sync", "upgrade", "expand", "migrate", "contract")} == {78}
    assert (site.db("version"), site.said) == (0, "The database is empty.\n")
    monkeypatch.setenv("OS_UPGRADE__EXPECTED_RELEASE", "2027.1")
    assert site.db("sync") == 0


def test_rows_move_in_chunks_and_the_next_expansion_waits_for_the_last(site):
    site.install(N)
    site.db("sync")
    site.add_old_rows(8)
    assert site.db("check") == 4
    site.install(N1)

    assert site.db("online_data_migrations", "--max_count", "3") == 1
    assert "notes copy: 8 found, 3 moved, 5 left" in site.said
    assert site.db("expand") == 1
    assert "5 rows of notes are still in the form of an earlier release" in site.said
    assert [site.db("online_data_migrations", "--max_count", "4") for _ in range(3)] == [1, 1, 0]
    site.add_old_rows(5)
    assert (site.db("online_data_migrations"), site.db("expand")) == (0, 0)
    assert run_sql(site.url, "SELECT new, count(*) FROM notes GROUP BY new") == [("text", 13)]
    assert {site.db("online_data_migrations", f"--max_count={each}") for each in ("0", "-1", "x", "", "²")} == {127}


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        pytest.param(lambda connection, rows: 1 / 0, "ZeroDivisionError", id="raises"),
        pytest.param(lambda connection, rows: None, "leaves rows in their old form", id="does nothing"),
    ],
)
def test_a_data_migration_that_fails_stops_the_upgrade(site, move, cause):
    site.install(N, move=move)
    site.db("expand")
    site.add_old_rows(1)

    for words, status in [("online_data_migrations", 2), ("online_data_migrations --max_count 5", 2), ("migrate", 1)]:
        assert (site.db(*words.split()), cause in site.said) == (status, True)
    assert (site.db("contract"), site.db("check")) == (1, 4)


def test_contraction_waits_for_older_servers(site):
    site.install(N)
    site.db("sync")
    with site.serving():
        site.install(N1)
        assert (site.db("expand"), site.db("migrate"), site.db("contract"), site.db("sync")) == (0, 0, 1, 1)
        assert "an older notes still serves: 2030.1 on " in site.said
    with site.serving():
        assert site.db("contract") == 0


def test_the_record_of_a_killed_server_lapses(site):
    site.db("expand"), site.db("migrate")
    run_sql(site.url, "INSERT INTO glance_core_servers VALUES ('a', 'glance-core', '2026.2', 'node1', 9e9)")
    assert (site.db("contract"), "2026.2 on node1" in site.said) == (1, True)

    run_sql(site.url, "UPDATE glance_core_servers SET expires_at = 1e9")

    assert site.db("contract") == 0


def test_a_release_serves_its_own_schema_and_the_next_and_no_other(site):
    site.install(N)
    site.db("sync")
    site.install(N1)
    with pytest.raises(ConfigError, match=r"too old for notes 2030\.2"):
        Glance.from_config(site.etc)
    site.db("sync")
    site.install(N)
    Glance.from_config(site.etc).close()
    assert (site.db("sync"), site.db("check")) == (0, 0)  # as after an aborted upgrade

    site.install(N2)
    site.db("expand")
    site.install(N)

    with pytest.raises(ConfigError, match=r"too new: it has release 2031\.1 of notes"):
        Glance.from_config(site.etc)
    assert (site.db("sync"), "too new" in site.said) == (1, True)


def test_only_sync_may_skip_a_release(site):
    drop = Revision(name="drop", release=N2, phase=Phase.CONTRACT, upgrade=lambda op: op.drop_column("notes", "old"))
    site.install(N)
    site.db("sync")
    site.add_old_rows(3)
    site.install(N2, more=[drop])

    assert (site.db("expand"), "notes to 2030.2 has not had its expand phase" in site.said) == (1, True)
    assert (site.db("sync"), site.db("check"), site.db("version")) == (0, 0, 0)

    assert site.said == "2027_1_contract\nnotes 2031_1_contract\n"
    assert run_sql(site.url, "SELECT * FROM notes") == [(1, "text"), (2, "text"), (3, "text")]


def test_the_example_of_the_manual_passes_the_gate_and_keeps_its_rows(site):
    example = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/upgrades.md").read_text(), re.DOTALL)[1], example)
    schema = example["make_schema"](None)
    example["TestMigrations"]().test_no_revision_breaks_a_running_server(schema)
    site.use(replace(schema, release=example["FIRST"], revisions=schema.revisions[:1], data_migrations=()))
    site.db("sync")
    run_sql(site.url, "INSERT INTO notes (body) VALUES ('kept')")
    site.use(schema)

    assert site.db("sync") == 0
    assert run_sql(site.url, "SELECT * FROM notes") == [(1, "kept")]


def test_a_plugin_with_a_past_can_be_installed_by_phases(site):
    site.db("sync")
    site.install(N2)

    assert [site.db(each) for each in ("check", "expand", "migrate", "contract", "check")] == [3, 0, 0, 0, 0]


def test_a_column_can_lose_not_null_beside_cascading_keys(site):
    def first(op):
        op.create_table(
            "marks",
            Column("id", Integer, primary_key=True),
            Column("note", Integer, ForeignKey("notes.id", ondelete="CASCADE")),
            Column("order", String(20), nullable=False, server_default="a, NOT NULL"),
            Column("other", Integer, nullable=False),
        )
        op.create_index("ix_marks_other", "marks", ["other"])

    def relax(op):
        op.alter_column(
            "marks", "order", nullable=True, existing_type=String(20), existing_server_default="a, NOT NULL"
        )
        op.add_column("marks", Column("more", Integer))

    steps = [(N, first), (N1, relax)]
    more = [Revision(name="marks", release=release, phase=Phase.EXPAND, upgrade=upgrade) for release, upgrade in steps]
    site.install(N, more=more[:1])
    assert site.db("sync") == 0, site.said
    marks = Table("marks", MetaData(), Column("order", String(20)), Column("other", Integer))
    with create_engine(site.url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as running:
        running.execute(marks.insert().values(other=1))
        site.install(N1, more=more)

        assert site.db("sync") == 0, site.said

        running.execute(marks.insert(), [{"order": None, "other": 2}])
        running.execute(marks.insert().values(other=3))
        assert running.scalars(select(marks).order_by("other")).all() == ["a, NOT NULL", None, "a, NOT NULL"]
        with pytest.raises(IntegrityError):
            running.execute(marks.insert().values(other=None))


def test_a_statement_that_fails_is_named_and_the_revision_resumes_there(site):
    def second(table):
        def upgrade(op):
            op.add_column("notes", Column("third", Integer))
            op.add_column(table, Column("fourth", Integer))

        return [Revision(name="second", release=N, phase=Phase.EXPAND, upgrade=upgrade)]

    site.install(N, more=second("mistyped"))
    assert (site.db("expand"), "mistyped" in site.said, site.db("check")) == (1, True, 3)

    site.install(N, more=second("notes"))

    assert site.db("expand") == 0
    assert run_sql(site.url, "SELECT third, fourth FROM notes") == []
