"""Schema commands take turns, also on two nodes of Galera and behind a pooler."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from glance_core import PluginContext
from glance_plugins.cli import manage
from glance_plugins.sql import Database
from glance_plugins.sql.upgrade.turn import take_turn
from tests.plugins.sql.upgrade.test_sync import assert_is_synced, make_as_glance
from tests.support.config import write_config
from tests.support.databases import SERVER_KINDS, run_sql

TURNS = "glance_core_upgrade_turn"
# A sync that stops its whole process at its first revision.
FREEZES = """
import os, signal, sys
from sqlalchemy import Engine, event
from glance_plugins.cli import manage

@event.listens_for(Engine, "before_cursor_execute")
def freeze(connection, cursor, statement, *rest):
    if "CREATE TABLE glance_core_leases" in statement:
        os.kill(os.getpid(), signal.SIGSTOP)

sys.exit(manage.main(sys.argv[1:]))
"""


@pytest.fixture(params=["pgbouncer", "galera", *(["mysql"] if "mysql" in SERVER_KINDS else [])])
def two_urls(request):
    """An empty database, as two commands reach it."""
    server = request.getfixturevalue(request.param)
    first, second = server if request.param == "galera" else (server, server)
    url = first.new_database()
    if request.param == "galera":
        run_sql(second.url(), "SET wsrep_sync_wait = 1", "SELECT 1")
    return url, second.url(url.rpartition("/")[2])


def sync_words(url, folder, **upgrade):
    return ["--config-dir", str(write_config(folder, {"upgrade": upgrade}, database=url)), "db", "sync"]


@contextmanager
def frozen_sync(url, folder, **upgrade):
    command = [sys.executable, "-c", FREEZES, *sync_words(url, folder / "frozen", **upgrade)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("is_of_glance", [True, False], ids=["of glance", "empty"])
def test_syncs_that_start_together_all_succeed(two_urls, tmp_path, is_of_glance):
    if is_of_glance:
        make_as_glance(two_urls[0])
    commands = [sync_words(url, tmp_path / str(number)) for number, url in enumerate(two_urls * 2)]
    together = threading.Barrier(len(commands))

    with ThreadPoolExecutor(len(commands)) as pool:
        assert set(pool.map(lambda words: (together.wait(), manage.main(words))[1], commands)) == {0}

    assert_is_synced(two_urls[0])
    assert [run_sql(url, f"SELECT * FROM {TURNS}") for url in two_urls] == [[], []]


def test_a_holder_keeps_its_turn_for_as_long_as_it_lives_and_is_named(two_urls, tmp_path, capsys):
    with (
        closing(PluginContext.from_config(write_config(tmp_path / "holder", database=two_urls[0]))) as context,
        take_turn(context.shared(Database), seconds=1, wait_seconds=0),
    ):
        assert manage.main(sync_words(two_urls[1], tmp_path, lock_wait_seconds=3)) == 1

    assert f"after 3 s ([upgrade] lock_wait_seconds): process {os.getpid()} on {socket.gethostname()}" in "".join(
        capsys.readouterr()
    )
    assert manage.main(sync_words(two_urls[1], tmp_path, lock_wait_seconds=0)) == 0


def test_a_silent_holder_loses_its_turn_and_records_nothing_when_it_wakes(two_urls, tmp_path):
    with frozen_sync(two_urls[0], tmp_path, turn_seconds=1) as frozen:
        assert manage.main(sync_words(two_urls[1], tmp_path)) == 0
        ledger = run_sql(two_urls[1], "SELECT * FROM glance_core_version")

        frozen.send_signal(signal.SIGCONT)

        assert frozen.wait(60) == 1
        assert "Traceback" not in frozen.stderr.read()
    assert run_sql(two_urls[0], "SELECT * FROM glance_core_version") == ledger
    assert_is_synced(two_urls[0])


@pytest.mark.parametrize("is_here", [True, False], ids=["on this machine", "on another"])
def test_a_killed_holders_turn_ends_by_itself(postgresql, tmp_path, is_here):
    url = postgresql.new_database()
    with frozen_sync(url, tmp_path, turn_seconds=600 if is_here else 3):
        pass
    if not is_here:
        run_sql(url, f"UPDATE {TURNS} SET pid_space = 'of another kernel'")
    ((expires_at,),) = run_sql(url, f"SELECT expires_at FROM {TURNS}")

    assert manage.main(sync_words(url, tmp_path, lock_wait_seconds=10)) == 0

    assert (time.time() < expires_at) is is_here


def test_on_sqlite_the_wait_is_limited_too(tmp_path, capsys):
    words = sync_words(None, tmp_path, lock_wait_seconds=0)
    with (
        closing(PluginContext.from_config(tmp_path / "etc")) as context,
        take_turn(context.shared(Database), seconds=1, wait_seconds=0),
    ):
        assert manage.main(words) == 1

    assert f"process {os.getpid()} has locked {tmp_path}" in capsys.readouterr().err
    assert manage.main(words) == 0
