"""What a pooler, Percona's cluster and MySQL ask of the schema commands and of the service."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import NullPool, create_engine, text

from glance_plugins.cli import manage
from glance_plugins.sql import Database
from glance_plugins.wsgi import make_app
from tests.support.catalog import DATA
from tests.support.client import Client
from tests.support.databases import run_sql
from tests.upgrade.test_online_changes import NEW_IMAGE, assert_upgraded, of_glance

# What pxc_strict_mode = ENFORCING refuses, besides a table without a primary key.
REFUSED_BY_PERCONA = re.compile(
    r"\b(GET|RELEASE)_LOCK\b|\bLOCK\s+TABLES?\b|\bFLUSH\b|\bSERIALIZABLE\b|\bTABLESPACE\b|^\s*XA\b"
    r"|\bENGINE\s*=\s*(?!InnoDB)\w|^\s*CREATE\s+TABLE\b.*\bSELECT\b",
    re.IGNORECASE | re.DOTALL,
)


def use(glance):
    api = Client(make_app(glance))

    def live_and_die(_):
        image = api.uploaded(DATA, os_distro="debian", tags=["lts"])
        assert api.holds(image, DATA)
        assert image in [each["id"] for each in api.get("/v2/images?tag=lts").json["images"]]
        assert api.call("DELETE", f"/v2/images/{image}").status == 204

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(live_and_die, range(4)))


def test_nothing_stays_in_a_poolers_sessions(pgbouncer, make_glance, tmp_path):
    url = pgbouncer.new_database()
    db = of_glance(url, tmp_path / "commands")
    assert [manage.main([*db, phase]) for phase in ("expand", "migrate", "contract")] == [0, 0, 0]
    assert_upgraded(url, db)
    glance = make_glance(database=url)
    use(glance)
    limits = text("SELECT current_setting('jit'), current_setting('statement_timeout')")
    assert {glance.context.shared(Database).read(lambda it: it.execute(limits).one()) for _ in range(9)} == {
        ("off", "17s")
    }

    left = """
        SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val AND name <> 'client_encoding'
        UNION SELECT name FROM pg_prepared_statements UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
    """
    ((sessions,),) = run_sql(url, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
    with ExitStack() as stack:  # each open transaction has one of the sessions
        connections = [stack.enter_context(create_engine(url, poolclass=NullPool).connect()) for _ in range(sessions)]
        assert [name for each in connections for name in each.scalars(text(left))] == []


def test_behind_a_pooler_an_index_gives_up_on_a_long_transaction(pgbouncer, tmp_path, capsys):
    db = of_glance(url := pgbouncer.new_database(), tmp_path, {"upgrade": {"lock_wait_seconds": 1}})
    with create_engine(url, poolclass=NullPool).connect() as long_transaction:
        long_transaction.execute(text(NEW_IMAGE.format("two")))
        assert manage.main([*db, "expand"]) == 1
        assert "another transaction has kept a table in use" in capsys.readouterr().err

    assert manage.main([*db, "sync"]) == 0
    assert_upgraded(url, db)


@pytest.fixture
def received(mysql):
    """A function that returns the statements that the server has had during the test."""
    run_sql(mysql.url(), "TRUNCATE mysql.general_log", "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
    yield lambda: [row[0].decode() for row in run_sql(mysql.url(), "SELECT argument FROM mysql.general_log")]
    run_sql(mysql.url(), "SET GLOBAL general_log = OFF")


def test_mysql_is_sent_nothing_that_perconas_cluster_refuses(mysql, received, make_glance, tmp_path):
    use(make_glance(database=mysql.new_database()))
    for words in ("load_metadefs", "purge --age_in_days 0", "purge_images_table --age_in_days 0"):
        assert manage.main(["--config-dir", str(tmp_path / "etc"), "db", *words.split()]) == 0

    statements = received()
    assert [each for each in statements if REFUSED_BY_PERCONA.search(each)] == []
    assert any("CREATE TABLE images" in each for each in statements)


def test_a_read_starts_its_transaction_by_name_in_place_of_the_ping(mysql, received, make_glance):
    database = make_glance(database=mysql.new_database()).context.shared(Database)
    pings = "SHOW GLOBAL STATUS LIKE 'Com_admin_commands'"
    database.close()
    before = run_sql(mysql.url(), pings)

    for number in (1, 2):  # on a new connection, and on a used one
        database.read(lambda connection, number=number: connection.execute(text(f"SELECT 'read {number}'")))

    statements = received()
    first = statements.index("SELECT 'read 1'")
    expected = ["START TRANSACTION", "SELECT 'read 1'", "ROLLBACK", "START TRANSACTION", "SELECT 'read 2'", "ROLLBACK"]
    assert statements[first - 1 : first + 5] == expected
    assert run_sql(mysql.url(), pings) == before
