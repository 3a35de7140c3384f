from contextlib import nullcontext

import pytest
import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Integer, MetaData, String, Table, column, func, inspect, select, table
from sqlalchemy.dialects import mysql, postgresql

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


def on_sqlite(sql):
    return lambda op: op.get_context().dialect.name == "sqlite" and op.execute(sql)


def marks(to, column=None, **actions):
    return lambda op: op.create_table("marks", Column("to", String(36), ForeignKey(to, **actions), **column or {}))


def of_every_type(op):
    kinds = [sa.BigInteger, sa.Boolean, sa.Date, sa.DateTime(timezone=True), sa.Double, sa.Enum("a", "b", name="kind")]
    kinds += [sa.Float, sa.Interval, sa.JSON, sa.LargeBinary, sa.Numeric(9, 2), sa.Text, sa.Time, sa.Uuid]
    kinds += [sa.Text().with_variant(mysql.LONGTEXT(charset="utf8mb4", collation="utf8mb4_bin"), "mysql")]
    kinds += [sa.JSON().with_variant(postgresql.ARRAY(sa.Text), "postgresql").with_variant(mysql.BIT(8), "mysql")]
    op.create_table(
        "all of them",
        Column("id", Integer, sa.Identity(), primary_key=True),
        *(Column(name, String(9)) for name in ("key", "index", "value", "references", "end", "type", "comment")),
        *(Column(f"c{number}", kind, comment="it's") for number, kind in enumerate(kinds)),
        Column("twice", Integer, sa.Computed("id * 2", persisted=True)),
        sa.UniqueConstraint("key", "value", name="once"),
        sa.CheckConstraint("id > 0"),
        sa.Index("partial", "key", sa.text("value DESC"), sqlite_where=sa.text("id > 1"), mysql_using="btree"),
        comment="100%",
        mysql_engine="InnoDB",
        mysql_charset="utf8",
        mysql_collate="utf8_bin",
        mysql_row_format="DYNAMIC",
        sqlite_with_rowid=False,
    )
    for number, kind in enumerate(kinds):
        op.add_column("notes", Column(f"c{number}", kind))
    op.add_column("notes", Column("at", sa.DateTime, nullable=False, server_default=func.now()))
    op.add_column("notes", Column("is_on", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("prefix", "notes", ["body"], mysql_length=4, postgresql_using="hash", if_not_exists=True)


CASCADING = "CREATE TABLE a (id INT PRIMARY KEY, image TEXT REFERENCES images ON DELETE CASCADE)"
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
        lambda op: op.alter_column("notes", "body", nullable=True, existing_type=String(8)),
        lambda op: op.alter_column("notes", "body", nullable=True, existing_type=String(9), type_=String(20)),
        "ALTER TABLE notes MODIFY body VARCHAR(9) COLLATE utf8_bin NULL",
        "CREATE TABLE IF NOT EXISTS theirs (id INT NOT NULL); ALTER TABLE theirs MODIFY id INT NULL",
        "ALTER TABLE notes MODIFY unknown VARCHAR(9) NULL",
        "ALTER TABLE notes ALTER body DROP NOT NULL, ALTER body TYPE text",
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
        "CREATE TABLE IF NOT EXISTS theirs (id INT); ALTER TABLE theirs ADD n INT NOT NULL",
        "CREATE TABLE IF NOT EXISTS glance_core_leases (id INT); ALTER TABLE glance_core_leases ADD n INT NOT NULL",
        "CREATE TABLE other.theirs (id INT); ALTER TABLE theirs ADD n INT NOT NULL",
        "ALTER TABLE notes ADD IF NOT EXISTS body INT NOT NULL DEFAULT 0, ALTER body SET NOT NULL",
        "ALTER TABLE notes ALTER id DROP NOT NULL",
        "CREATE TABLE IF NOT EXISTS theirs (id INT NOT NULL); ALTER TABLE theirs ALTER id SET NOT NULL",
        "ALTER TABLE notes ADD n INT NOT NULL DEFAULT (NULL)",
    ],
    "exists already": ["CREATE TABLE notes (id INT)", "CREATE TABLE glance_core_digests (id INT)"],
    "a bulk data change": [
        lambda op: op.execute(OLD.update().values(body="x")),
        lambda op: op.get_bind().execute(OLD.delete()),
        lambda op: op.bulk_insert(table("notes", column("id", Integer)), [{"id": 1}]),
        add(String(36), server_default=func.gen_random_uuid()),
        "update notes set body = lower(body)",
        "TRUNCATE notes",
        "CREATE TABLE IF NOT EXISTS theirs (id INT); INSERT INTO theirs VALUES (1)",
        "ALTER TABLE notes ADD n BIGSERIAL",
        "ALTER TABLE notes ADD n INT GENERATED ALWAYS AS (id + 1) STORED",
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
        "CREATE TABLE IF NOT EXISTS theirs (id INT); CREATE UNIQUE INDEX u ON theirs (id)",
        "CREATE TABLE IF NOT EXISTS theirs (id INT); ALTER TABLE theirs ADD UNIQUE (id)",
        "ALTER TABLE notes ADD UNIQUE KEY u (body)",
        "ALTER TABLE notes ADD CHECK (id > 0)",
        "ALTER TABLE notes ADD n INT UNIQUE",
        "ALTER TABLE notes MODIFY body VARCHAR(9) UNIQUE",
    ],
    "would stop purges": [
        lambda op: op.create_table("marks", Column("image", String(36), ForeignKey("images.id"))),
        'CREATE TABLE marks (image TEXT REFERENCES "images" (id))',
        *(f"CREATE TABLE marks (i TEXT REFERENCES {name} (id))" for name in ("`images`", "Images", "public.images")),
        *(on_sqlite(f"CREATE TABLE marks (i REFERENCES{name})") for name in ("'images'(id)", "[images]", '"images"')),
        on_sqlite("CREATE TABLE marks (i TEXT, FOREIGN KEY ('i') REFERENCES 'IMAGES' ('id'))"),
        *(marks(to) for to in ("notes.id", "glance_core_digests.image_id", "theirs.id")),
        *(marks("notes.id", ondelete=action) for action in ("RESTRICT", "NO ACTION", "SET DEFAULT")),
        marks("images.id", onupdate="CASCADE"),
        marks("images.id", ondelete="SET NULL", column={"nullable": False}),
        marks("notes.id", ondelete="SET NULL", column={"primary_key": True}),
        marks("notes.id", ondelete="CASCADE", onupdate="SET NULL", column={"nullable": False}),
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE SET NULL NOT NULL)",
        "CREATE TABLE m (i INT PRIMARY KEY REFERENCES notes ON DELETE SET NULL)",
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE SET NULL, j INT, PRIMARY KEY (j, i))",
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE SET NULL, CHECK (i IS NOT NULL))",
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE SET NULL, j INT GENERATED ALWAYS AS (i + 1) STORED NOT NULL)",
        "CREATE TABLE m (i INT, j INT NOT NULL, FOREIGN KEY (i, j) REFERENCES notes (id, body) ON DELETE SET NULL)",
        "CREATE TABLE m (i INT NOT NULL); ALTER TABLE m ADD FOREIGN KEY (i) REFERENCES notes (id) ON DELETE SET NULL",
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE SET NULL); ALTER TABLE m ADD PRIMARY KEY (i)",
        "CREATE TABLE m (i INT); ALTER TABLE m ADD j INT REFERENCES notes",
        "CREATE TABLE m (i INT REFERENCES notes REFERENCES images ON DELETE CASCADE)",
        "CREATE TABLE m (i INT REFERENCES notes CHECK (i <> 'on delete cascade'))",
        "CREATE TABLE IF NOT EXISTS a (id INT); CREATE TABLE b (a INT REFERENCES a)",
        f"{CASCADING}; CREATE TABLE b (a INT REFERENCES a)",
        f"{CASCADING}; CREATE TABLE b (id INT REFERENCES a ON DELETE CASCADE); CREATE TABLE c (b INT REFERENCES b)",
        f"{CASCADING}; ALTER TABLE a ADD parent INT REFERENCES a",
        "CREATE TABLE a (id INT); CREATE TABLE b (a INT REFERENCES a); "
        "ALTER TABLE a ADD i TEXT REFERENCES images ON DELETE CASCADE",
        "CREATE TABLE a (i INT UNIQUE REFERENCES notes ON DELETE SET NULL); CREATE TABLE b (i INT REFERENCES a (i))",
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
        "CREATE TABLE more (LIKE notes)",
        "CREATE TEMPORARY TABLE more (n INT)",
        "CREATE TABLE m (i INT REFERENCES notes ON DELETE CASCADE ON DELETE RESTRICT)",
        "ALTER TABLE notes ADD FULLTEXT INDEX words (body)",
        "ALTER TABLE notes ALTER body DROP DEFAULT",
        "DROP TYPE kind CASCADE",
        "CREATE TABLE",
        "ALTER TABLE notes",
        "DROP",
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
        of_every_type,
        marks("notes.id", ondelete="CASCADE", deferrable=False),
        "ALTER TABLE notes ADD a TEXT[], ADD b kind, ADD c VARCHAR(9) DEFAULT 'a' COLLATE utf8_bin NOT NULL",
        *(marks(to, ondelete=action) for to in ("images.id", "notes.id") for action in ("CASCADE", "set null")),
        marks("notes.id", ondelete="CASCADE", column={"primary_key": True}, deferrable=True, name="named"),
        on_sqlite("CREATE TABLE marks (i, j REFERENCES 'images' ON UPDATE CASCADE ON DELETE CASCADE)"),
        "CREATE TABLE a (id INT PRIMARY KEY, parent INT REFERENCES a); CREATE TABLE b (a INT NOT NULL REFERENCES a)",
        "CREATE TABLE a (id INT, i TEXT REFERENCES images ON DELETE SET NULL); CREATE TABLE b (a INT REFERENCES a)",
        f"{CASCADING}; CREATE TABLE b (a INT REFERENCES a ON DELETE SET NULL)",
        "CREATE TABLE IF NOT EXISTS a (id INT NOT NULL); CREATE INDEX ix ON a (id); ALTER TABLE a ADD n INT",
        "CREATE INDEX ix USING BTREE ON notes (body) ALGORITHM=INPLACE LOCK=NONE",
        "ALTER TABLE notes ADD n INT NOT NULL DEFAULT +1, ADD b BIT DEFAULT b'0', ADD t DATETIME(6) DEFAULT now(6)",
        "ALTER TYPE kind ADD VALUE 'c'; COMMENT ON COLUMN notes.body IS NULL",
    ],
)
def test_the_gate_passes_an_addition(upgrade):
    checker(upgrade)


@pytest.mark.parametrize(
    ("existing", "cause"),
    [
        pytest.param({"existing_type": String(9), "existing_server_default": "Low"}, None, id="as it is"),
        pytest.param({"existing_type": String(9)}, "must repeat", id="MySQL would drop the default"),
        pytest.param({"existing_type": String(9), "existing_server_default": "low"}, "must repeat", id="or change it"),
        pytest.param({"existing_type": String(8), "existing_server_default": "Low"}, "must repeat", id="or the type"),
    ],
)
def test_not_null_may_be_relaxed_if_nothing_else_changes(existing, cause):
    def upgrade(op):
        op.add_column("notes", Column("rank", String(9), nullable=False, server_default="Low"))
        op.alter_column("notes", "rank", nullable=True, **existing)

    with pytest.raises(AssertionError, match=cause) if cause else nullcontext():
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


@pytest.mark.parametrize(
    "upgrade", ["DROP TABLE tasks", 'ALTER TABLE "images" DROP "name"', "DROP TABLE notes, glance_core_leases"]
)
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
