"""A plugin whose releases are version numbers: the table in docs/upgrades.md."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from glance_core import Glance, Release
from glance_core.errors import ConfigError, Invalid
from glance_core.ports import Phase
from glance_plugins.sql import DataMigration, Revision, Schema
from glance_plugins.sql.testing import MigrationGate
from tests.plugins.sql.upgrade.test_phases import Site, copy, create, notes
from tests.support.config import write_config
from tests.support.databases import run_sql

V = Release.parse
DROP = Revision(
    name="drop",
    release=V("2.0"),
    phase=Phase.CONTRACT,
    upgrade=lambda op: op.drop_column("notes", "old"),
    last_used=V("1.1.1"),
)
REVISIONS = [Revision(name="first", release=V("1.0"), phase=Phase.EXPAND, upgrade=create), DROP]
COPY = DataMigration(name="copy", release=V("1.1"), rows=select(notes.c.id).where(notes.c.new.is_(None)), move=copy)


def schema_of(name, steps=("1.4",)):
    release = V(name)
    return Schema(
        name="notes",
        release=release,
        tables=[],
        revisions=[each for each in REVISIONS if each.release <= release],
        data_migrations=[COPY] if COPY.release <= release else [],
        steps=[each for each in map(V, steps) if each <= release],
    )


@pytest.fixture
def site(tmp_path, capsys, monkeypatch):
    return Site(f"sqlite:///{tmp_path}/glance.sqlite", write_config(tmp_path), capsys, monkeypatch)


def phases(site, *names):
    return [site.db(each) for each in names or ("expand", "migrate", "contract")]


def opens(site, name, **options):
    site.use(schema_of(name, **options))
    try:
        Glance.from_config(site.etc).close()
    except ConfigError as error:
        return str(error)
    return "yes"


def test_versions_compare_by_number():
    names = ["0.1", "1.0", "1.2", "1.2.3", "1.9", "1.10", "2.0", "10.20.30", "2027.1", "2027.3"]

    assert [str(each) for each in sorted(map(V, reversed(names)))] == names
    assert (V("1.2.0"), [name for name in names if V(name).is_dated]) == (V("1.2"), ["2027.1"])


@pytest.mark.parametrize("name", ["", "1", "1.", "1.01", "1.0rc1", "v1.0", "1.2.3.4", "1.0\n", "-1.0", "10.20.300"])
def test_what_is_no_release(name):
    with pytest.raises(Invalid, match="too long" if name == "10.20.300" else "is not a release"):
        V(name)


def test_only_a_dated_release_knows_its_successor():
    with pytest.raises(Invalid, match="does not say which release comes next"):
        V("1.1").next()


@pytest.mark.parametrize("changes", [{"release": Release(100, 200, 300)}, {"steps": [V("3.0")]}, {"steps": ["1.4"]}])
def test_a_schema_refuses_a_release_that_cannot_be_recorded(changes):
    with pytest.raises(ValueError, match="the release of"):
        replace(schema_of("2.0"), **changes)


def test_each_step_rolls_out_beside_the_release_before_it(site):
    site.use(schema_of("1.0"))
    site.db("sync")
    for old, new in [("1.0.7", "1.1.1"), ("1.1.1", "1.4"), ("1.10", "2.0")]:
        site.use(schema_of(old))
        assert site.db("check") == 0
        with site.serving():
            assert f"too old for notes {new}" in opens(site, new)
            assert phases(site) == [0, 0, 1]
            assert f"an older notes still serves: {old} on " in site.said
            if old == "1.0.7":
                site.add_old_rows(1)
        with site.serving():
            assert phases(site, "contract", "check") == [0, 0]

    assert run_sql(site.url, "SELECT * FROM notes") == [(1, "text")]
    assert (opens(site, "1.4"), opens(site, "2.7")) == ("yes", "yes")
    assert "it has release 2.0 of notes, and this is 1.1.1, which works up to 1.4" in opens(site, "1.1.1")


def test_the_first_release_after_a_data_migration_waits_for_the_last_row(site):
    site.use(schema_of("1.1"))
    site.db("sync")
    site.add_old_rows(2)

    assert "too old" in opens(site, "1.2")
    assert phases(site, "expand", "online_data_migrations", "expand") == [1, 0, 0]
    assert opens(site, "1.3") == "yes"
    assert phases(site, "check", "migrate", "contract", "check") == [4, 0, 0, 0]


def test_a_step_may_be_named_after_it_was_installed(site):
    site.use(schema_of("1.2", steps=()))
    site.db("sync")
    with site.serving():
        site.use(schema_of("2.0"))
        assert (site.db("expand"), "still serves: 1.2 on" in site.said) == (1, True)
    site.use(schema_of("1.4", steps=()))
    with site.serving():
        site.use(schema_of("2.0"))
        assert phases(site) == [0, 0, 1]


def test_only_sync_may_skip_a_step_that_changes_something(site):
    site.use(schema_of("1.0"))
    site.db("sync")
    site.add_old_rows(1)
    site.use(schema_of("2.0"))

    assert (site.db("expand"), "notes to 1.1 has not had its expand phase" in site.said) == (1, True)
    assert phases(site, "sync", "check") == [0, 0]
    assert run_sql(site.url, "SELECT * FROM notes") == [(1, "text")]
    assert "too new" in opens(site, "1.1")


def test_a_new_installation_shows_its_last_step(site):
    site.use(schema_of("1.12", steps=("1.9", "1.10")))

    assert phases(site, "expand", "migrate", "contract", "version") == [0, 0, 0, 0]
    assert site.said.endswith("notes 1_10_contract\n")


@pytest.mark.parametrize("steps", [(), ("1.1.1",), ("2.0",)])
def test_the_gate_wants_a_step_between_the_last_use_and_the_drop(steps):
    check = MigrationGate().test_no_revision_breaks_a_running_server
    check(schema_of("2.0"))

    with pytest.raises(AssertionError, match=r"1\.1\.1 uses it, .* name the first in Schema\.steps"):
        check(schema_of("2.0", steps))


def test_a_plugin_that_had_dated_releases_cannot_start_again_at_a_number(site):
    dated = [replace(REVISIONS[0], release=V("2027.1"))]
    site.use(Schema(name="notes", release=V("2027.1"), tables=[], revisions=dated))
    site.db("sync")

    assert "releases must rise" in opens(site, "1.0")
