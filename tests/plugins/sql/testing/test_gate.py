import pytest
from sqlalchemy import Column, ForeignKey, Integer, MetaData, String, Table, column, func, inspect, select, table

from glance_core import Release
from glance_core.ports import Phase
from glance_plugins.sql import DataMigration, Revision, Schema
from glance_plugins.sql.testing import MigrationGate
from glance_plugins.sql.upgrade import render, revisions

R0, R1, R2, R3 = map(Release.parse, ("2027.1", "2027.2", "2028.1", "2028.2"))
OLD = Table("notes", MetaData(), Column("id", Integer, primary_key=True), Column("body", String(9)))


class TestOurRevisions(MigrationGate):
    @pytest.fixture
    def schema(self):
        return revisions.SCHEMA


def create(op):
    op.create_table("notes", Column("id", Integer, primary_key=True), Column("body", String(9)))


def checker(upgrade, *, release=R1, phase=Phase.EXPAND, last_used=None, tables=(), data_migrations=()):
    change = (lambda op: op.execute(upgrade)) if isinstance(upgrade, str) else upgrade
    history = [
        Revision(name="first", release=R0, phase=Phase.EXPAND, upgrade=create),
        Revision(name="second", release=release, phase=phase, upgrade=change, last_used=last_used),
    ]
    schema = Schema(name="notes", release=R3, tables=tables, revisions=history, data_migrations=data_migrations)
    MigrationGate().test_no_revision_breaks_a_running_server(schema)


def add(*arguments, **options):
    return lambda op: op.add_column("notes", Column("new", *arguments, **options))


def in_batch(change):
    def upgrade(op):
        with op.batch_alter_table("notes") as batch:
            change(batch)

    return upgrade


def index_outside_a_transaction(op):
    with op.get_context().autocommit_block():
        op.create_index("ix", "notes", ["body"], postgresql_concurrently=True)


UNSAFE = {
    "gives no SQL for sqlite": [
        lambda op: inspect(op.get_bind()).get_columns("notes"),
        lambda op: op.get_bind().exec_driver_sql("DROP TABLE notes"),
        "CREATE TABLE a (s TEXT DEFAULT 'open)",
    ],
    "comments are nested": ["/* off /* why */ DROP TABLE notes; */"],
    "a drop": [
        in_batch(lambda batch: batch.drop_column("body")),
        r"CREATE TABLE a (s TEXT DEFAULT 'c:\'); DROP TABLE notes; COMMENT ON TABLE a IS 'x'",
        "CREATE TABLE a (n INT DEFAULT (1 # 2)); DROP TABLE notes",
        "CREATE TABLE event (begin INT); DROP TABLE notes",
        "CREATE TABLE a (n INT DEFAULT (1--1)); DROP TABLE notes",
        lambda op: op.drop_table("notes"),
        lambda op: op.drop_column("notes", "body"),
        lambda op: op.drop_index("ix", "notes"),
        "DROP TABLE IF EXISTS public.notes",
        'alter\ttable "notes"\n  drop body',
        "ALTER TABLE `notes` ADD x INT, DROP COLUMN body",
        "CREATE INDEX ix ON notes (body); /* tidy */ DROP/**/TABLE notes",
        "-- tidy\nDrop Table notes;",
        "ALTER TABLE notes DROP CONSTRAINT positive",
    ],
    "a rename": [
        lambda op: op.rename_table("notes", "remarks"),
        lambda op: op.alter_column("notes", "body", new_column_name="text", existing_type=String(9)),
        "RENAME TABLE notes TO remarks",
        "ALTER TABLE notes CHANGE COLUMN body words VARCHAR(9)",
        "ALTER INDEX ix RENAME TO iy",
    ],
    "a type change": [
        lambda op: op.alter_column("notes", "body", type_=Integer),
        "ALTER TABLE notes MODIFY body TEXT",
        "ALTER TABLE notes CHANGE body body TEXT",
        "ALTER TABLE notes ALTER COLUMN body SET DATA TYPE text",
        "ALTER TABLE notes CONVERT TO CHARACTER SET utf8mb4",
    ],
    "NOT NULL": [
        add(Integer, nullable=False),
        add(Integer, nullable=False, default=0),
        lambda op: op.alter_column("notes", "body", nullable=False, existing_type=String(9)),
        "ALTER TABLE notes ADD n DECIMAL(4, 2) NOT\nNULL",
        "ALTER TABLE notes ADD n INT NOT NULL DEFAULT NULL",
        "ALTER TABLE notes ADD key VARCHAR(9) NOT NULL",
        "ALTER TABLE notes ADD n INT NOT NULL COMMENT 'default 0'",
        "ALTER TABLE notes ADD a INT DEFAULT 1, ADD b INT NOT NULL",
        "CREATE TABLE IF NOT EXISTS notes (id INT); ALTER TABLE notes ADD n INT NOT NULL",
    ],
    "a bulk data change": [
        lambda op: op.execute(OLD.update().values(body="x")),
        lambda op: op.get_bind().execute(OLD.delete()),
        lambda op: op.bulk_insert(table("notes", column("id", Integer)), [{"id": 1}]),
        add(String(36), server_default=func.gen_random_uuid()),
        "update notes set body = lower(body)",
        "TRUNCATE notes",
        "ALTER TABLE notes ADD n FLOAT DEFAULT 1 + random()",
        "ALTER TABLE notes ADD s TEXT DEFAULT ('id-' || gen_random_uuid())",
        "ALTER TABLE notes ADD n INT AS (id + 1) PERSISTENT",
        "CREATE TABLE copy AS (TABLE notes)",
        "WITH gone AS (DELETE FROM notes RETURNING id) SELECT 1",
        "CREATE TABLE copy AS SELECT * FROM notes",
        "CREATE TABLE fresh (id INT); INSERT INTO fresh SELECT id FROM notes",
        "CREATE TABLE fresh (id INT); INSERT INTO fresh VALUES ((SELECT max(id) FROM notes))",
    ],
    "a new constraint": [
        lambda op: op.create_index("ix", "notes", ["body"], unique=True),
        "ALTER TABLE notes ADD CONSTRAINT positive CHECK (id > 0)",
    ],
    "would stop purges": [
        lambda op: op.create_table("marks", Column("image", String(36), ForeignKey("images.id"))),
        'CREATE TABLE marks (image TEXT REFERENCES "images" (id))',
    ],
    "not known to be safe": [
        "DO $$ BEGIN EXECUTE 'DROP TABLE notes'; END $$",
        "CALL tidy()",
        "CREATE INDEX ix ON notes (body) /*!50000 ; DROP TABLE notes */",
        "CREATE OR REPLACE TABLE notes (id INT)",
        "ALTER TABLE notes ENGINE = MyISAM",
        "LOCK TABLE notes",
        "ALTER TABLE notes ADD COLUMN (a INT NOT NULL, b INT DEFAULT 1)",
        "ALTER TABLE notes ADD SYSTEM VERSIONING",
        "ALTER TABLE notes ADD n INT PARTITION BY HASH (id)",
        "CREATE INDEX ix ON notes (body) LOCK=EXCLUSIVE",
        "CREATE INDEX ON notes (body)",
        "CREATE TABLE more (n INT) INHERITS (notes)",
    ],
}


@pytest.mark.parametrize(("cause", "upgrade"), [(cause, each) for cause, all_ in UNSAFE.items() for each in all_])
def test_the_gate_fails_an_unsafe_expansion(cause, upgrade):
    with pytest.raises(AssertionError, match=f"2027.2 second: .*{cause}"):
        checker(upgrade)


@pytest.mark.parametrize(
    "upgrade",
    [
        add(Integer),
        in_batch(lambda batch: batch.add_column(Column("new", Integer))),
        index_outside_a_transaction,
        lambda op: op.create_table_comment("notes", "what users wrote"),
        lambda op: op.create_table("marks", Column("select", Integer)),
        lambda op: op.bulk_insert(op.create_table("marks", Column("s", String(9))), [{"s": "a\\'; b"}, {"s": "c:\\"}]),
        "ALTER TABLE notes ADD n FLOAT NOT NULL DEFAULT .5, ALGORITHM=INSTANT, LOCK=NONE",
        "ALTER TABLE notes ADD s TEXT DEFAULT ''::text NOT NULL, ADD t TIMESTAMP DEFAULT now(), ADD INDEX ix (s)",
        add(Integer, nullable=False, server_default="0"),
        add(String(20), nullable=False, server_default="drop; update 100%"),
        add(Integer, index=True, comment="not null"),
        lambda op: op.create_table("marks", Column("image", String(36), ForeignKey("images.id", ondelete="CASCADE"))),
        "ALTER TABLE notes ADD COLUMN dropped_at DATETIME -- DROP TABLE notes",
        "ALTER TABLE notes ADD COLUMN n INT NOT NULL DEFAULT -1",
        "CREATE TABLE kinds (id INT NOT NULL); CREATE UNIQUE INDEX u ON kinds (id); INSERT INTO kinds VALUES (1), (2)",
    ],
)
def test_the_gate_passes_an_addition(upgrade):
    checker(upgrade)


@pytest.mark.parametrize("drop", [lambda op: op.drop_column("notes", "body"), "DROP TABLE notes"])
class TestContraction:
    def test_passes_two_releases_after_the_last_use(self, drop):
        checker(drop, phase=Phase.CONTRACT, release=R2, last_used=R0)

    @pytest.mark.parametrize(
        ("facts", "cause"),
        [
            pytest.param({"release": R1, "last_used": R0}, "too early: 2027.1 uses it", id="a release too early"),
            pytest.param({"release": R2, "last_used": R1}, "must wait for 2028.2", id="used by the one before"),
            pytest.param({"release": R1, "last_used": Release(2020, 1)}, "2027.1 uses it", id="added since"),
            pytest.param({"release": R2}, "must state", id="last use not stated"),
            pytest.param({"release": R2, "last_used": R0, "tables": [OLD]}, "still have it", id="still in the code"),
        ],
    )
    def test_fails_any_sooner(self, drop, facts, cause):
        with pytest.raises(AssertionError, match=cause):
            checker(drop, phase=Phase.CONTRACT, **facts)

    def test_counts_a_data_migration_as_a_use(self, drop):
        reader = DataMigration(name="copy", release=R1, rows=select(OLD.c.id, OLD.c.body), move=print)

        with pytest.raises(AssertionError, match=r"2027\.2 uses it"):
            checker(drop, phase=Phase.CONTRACT, release=R2, last_used=R0, data_migrations=[reader])


@pytest.mark.parametrize("upgrade", ["DROP TABLE tasks", 'ALTER TABLE "images" DROP "name"'])
def test_a_plugin_may_not_drop_what_the_core_uses(upgrade):
    with pytest.raises(AssertionError, match="still have it"):
        checker(upgrade, phase=Phase.CONTRACT, release=R3, last_used=R0)


@pytest.mark.parametrize("dialect", render.DIALECTS)
def test_the_runner_is_given_one_bare_statement_at_a_time(dialect):
    trigger = "CREATE TRIGGER t AFTER INSERT ON a BEGIN DELETE FROM b; END"
    sql = f"-- it's first\nCREATE INDEX ix ON a (s); /* ; */ INSERT INTO a VALUES ('; -- x');; {trigger};"
    revision = Revision(name="raw", release=R0, phase=Phase.EXPAND, upgrade=lambda op: op.execute(sql))

    assert render.statements(revision, dialect) == [
        "CREATE INDEX ix ON a (s)",
        "INSERT INTO a VALUES ('; -- x')",
        trigger,
    ]


@pytest.mark.parametrize("upgrade", ["ALTER TABLE notes RENAME TO remarks", "UPDATE notes SET body = ''"])
def test_a_contraction_may_only_drop(upgrade):
    with pytest.raises(AssertionError, match=r"a rename|a bulk data change"):
        checker(upgrade, phase=Phase.CONTRACT, release=R3, last_used=R0)
