"""SIGHUP: glance-api takes a new config, and cuts nothing."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.plugins.wsgi.server.test_hosts import DATA, begin_import, stored
from tests.support.client import Client, until
from tests.support.origin import LOOPBACK_ALLOWED, Origin
from tests.support.processes import free_port, listens
from tests.support.servers import Server

pytestmark = pytest.mark.slow

LOG_CONFIG = """
[loggers]
keys = root, glance
[handlers]
keys = file
[formatters]
keys =
[logger_root]
handlers =
[logger_glance]
qualname = glance
level = INFO
handlers = file
[handler_file]
class = FileHandler
args = ("{path}",)
"""


def reload(server, more=None, *, says="was reloaded", log=None):
    """Lay a file over the config, send SIGHUP to every process of the server, and wait for a new line in the log."""
    log = log or server.log
    before = log.read_text().count(says) if log.exists() else 0
    if more is not None:
        (server.etc / "later.conf").write_text(more)
    os.killpg(server.daemon.process.pid, signal.SIGHUP)
    until(lambda: log.exists() and log.read_text().count(says) > before)


def test_work_in_flight_outlives_a_reload_and_new_work_gets_the_new_config(tmp_path):
    metrics = Client(free_port())
    config = {"DEFAULT": {"graceful_shutdown_timeout": 1}, "metrics": {"bind_port": metrics.target}}
    config["metrics"] |= {"counters_dir": tmp_path / "counts"}
    with closing(Origin()) as origin, Server(tmp_path, config | LOOPBACK_ALLOWED) as server:
        client, (_, old) = server.client, server.pids()
        imported, uploaded = begin_import(server, origin), client.create()
        with server.half_upload(uploaded, DATA) as connection, server.connect() as silent:
            (server.etc / "policy.yaml").write_text("delete_image: '!'")
            reload(server, "[DEFAULT]\nimage_size_cap = 3\nworkers = 2")
            time.sleep(0.3)
            silent.sendall(b"GET /versions HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert silent.recv(12).endswith(b"200")
            assert client.upload(refused := client.create(), b"data").status == 413
            assert client.call("DELETE", f"/v2/images/{refused}").status == 403

            os.kill(lost := server.pids()[-1], signal.SIGKILL)
            until(lambda: len(pids := server.pids()) == 4 and lost not in pids)
            time.sleep(1)  # past graceful_shutdown_timeout
            connection.sendall(DATA[len(DATA) // 2 :])
            assert connection.recv(12).endswith(b"204")
        time.sleep(0.3)
        origin.released.set()
        until(lambda: old not in server.pids())

        assert client.holds(imported, DATA)
        assert client.holds(uploaded, DATA)
        for _ in range(10):  # none may land on the old workers' socket
            (line,) = [each for each in metrics.get("/metrics").text.splitlines() if 'code="201"' in each]
            assert line.endswith(" 3.0")
    assert "Traceback" not in server.log.read_text()


def test_no_request_fails_during_reloads_and_nothing_piles_up(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        descriptors, more = Path(f"/proc/{server.pids()[0]}/fd"), [True]
        statuses = pool.submit(lambda: {server.client.get("/v2/images").status for _ in iter(lambda: more[0], False)})
        counts = []
        for _ in range(3):
            reload(server)
            until(lambda: len(server.pids()) == 2)
            counts.append(len(list(descriptors.iterdir())))
        more[0] = False

        assert statuses.result() == {200}
        assert counts[-1] <= counts[0] + 1  # a worker that has just ended may still have its file


def test_a_bad_config_is_logged_and_a_good_one_moves_the_port_and_the_log(tmp_path):
    log, log_config = tmp_path / "other.log", tmp_path / "logging.ini"
    log_config.write_text(LOG_CONFIG.format(path=log))
    with Server(tmp_path) as server, socket.create_server(("127.0.0.1", 0)) as taken:
        pids, logging = server.pids(), f"[DEFAULT]\nlog_config_append = {log_config}\n"
        reload(server, logging + "image_size_cap = big", says="[DEFAULT] image_size_cap")
        reload(server, f"[DEFAULT]\nbind_port = {taken.getsockname()[1]}", says="Address already in use")
        assert server.log.read_text().count("Address already in use") == 1
        assert (server.pids(), server.client.get("/v2/images").status) == (pids, 200)

        reload(server, logging + f"bind_port = {(port := free_port())}", log=log)
        assert Client(port).get("/v2/images").status == 200
        until(lambda: not listens(server.port))
        reload(server, log=log)  # with a logging config that has not changed
        log_config.write_text("[loggers]\nkeys = root\n[handlers]\nkeys = absent\n[formatters]\nkeys =")
        reload(server, says="log_config_append", log=log)
        reload(server, "")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_reaches_the_imports_of_old_workers_and_ends_a_reload_that_hangs(tmp_path, how):
    config = {"DEFAULT": {"graceful_shutdown_timeout": 1 if how == signal.SIGTERM else 0}} | LOOPBACK_ALLOWED
    with closing(Origin()) as origin, Server(tmp_path, config) as server:
        image = begin_import(server, origin)
        reload(server)
        os.mkfifo(never := server.etc / "never.conf")
        server.daemon.process.send_signal(signal.SIGHUP)
        until(lambda: len(server.pids()) == 4)
        server.daemon.process.send_signal(how)

        assert server.daemon.process.wait(10) == 0
        never.unlink()
        assert stored(server, image) == ("queued", None)
    assert "Traceback" not in server.log.read_text()
