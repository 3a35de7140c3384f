"""The application under uWSGI and Apache, with the settings that deployment tools give them."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from glance_core import Glance
from tests.support.client import Client, until
from tests.support.config import sync
from tests.support.disks import MIB, noise
from tests.support.hosts import SCRIPT, Apache, DebianUwsgi
from tests.support.origin import LOOPBACK_ALLOWED, Origin
from tests.support.processes import free_port
from tests.support.servers import Server

pytestmark = pytest.mark.programs

DATA = noise(5 * MIB + 1)
CHUNKED = {"Transfer-Encoding": "chunked"}

COMMON = "master = true\ndie-on-term = true\nenable-threads = true\nneed-app = true\nadd-header = Connection: close\n"
MODULE, FILE = "module = glance.wsgi.api:application\n", "wsgi-file = {script}\n"
GRACEFUL = "hook-master-start = unix_signal:15 gracefully_kill_them_all\n"
RAW = "http-auto-chunked = true\nhttp-chunked-input = true\nhttp-raw-body = true\n"
LAZY = "lazy-apps = true\nthunder-lock = true\n"
UWSGI = {
    "TLS router, processes alone": MODULE
    + GRACEFUL
    + RAW
    + LAZY
    + "plugins = corerouter,http\nhttps = {address},{certificate}\nprocesses = 2",
    "forked threads": MODULE + GRACEFUL + "http-socket = {address}\nprocesses = 2\nthreads = 4",
    "TLS socket, no hook": (
        FILE + RAW + LAZY + "https-socket = {address},{certificate},HIGH\nthreads = 2\nexit-on-reload = true\n"
        "wsgi-manage-chunked-input = true\npyargv = --config-file=/absent --log-file=/absent/log"
    ),
}
MOD_WSGI = """
WSGISocketPrefix wsgi
WSGIApplicationGroup %{{GLOBAL}}
WSGIDaemonProcess glance processes=2 threads=4
WSGIProcessGroup glance
WSGIScriptAlias / {script}
WSGIChunkedRequest On
"""


@pytest.fixture
def origin():
    with closing(Origin()) as server:
        yield server


def in_pieces(data):
    return (data[start : start + 700_001] for start in range(0, len(data), 700_001))


def begin_import(server, origin):
    image, method = server.client.create(), {"name": "web-download", "uri": origin.trickling("/disk", DATA)}
    assert server.client.call("POST", f"/v2/images/{image}/import", {"method": method}).status == 202
    until(lambda: origin.seen)
    return image


def stored(server, image):
    """Return an image's status and its data, once the server has ended."""
    with Glance.from_config(server.etc) as glance:
        images = glance.as_admin().images
        if (status := images.get(image).status) != "active":
            return status, None
        with images.download(image) as data:
            return status, data.read()


def check_transfers(server):
    client = server.client
    cut = client.create()
    server.half_upload(cut, DATA, chunked=True).close()
    until(lambda: client.show(cut)["status"] == "queued")
    for body in (DATA, in_pieces(DATA), in_pieces(DATA)):
        image = client.create()
        assert client.upload(image, body).status == 204
        assert client.holds(image, DATA)
    part = client.download(image, {"Range": "bytes=1000-2999999"})
    assert (part.status, part.body) == (206, DATA[1000:3000000])
    assert server.raw_upload(cut, CHUNKED, b"4\r\ndata\r\nmore\r\n\r\n") == 400
    until(lambda: client.show(cut)["status"] == "queued")


@pytest.mark.parametrize("settings", UWSGI.values(), ids=UWSGI)
def test_uwsgi_transfers_and_lets_an_import_end_when_it_stops(tmp_path, origin, settings):
    with DebianUwsgi(tmp_path, COMMON + settings, LOOPBACK_ALLOWED) as server:
        check_transfers(server)
        image = begin_import(server, origin)
        time.sleep(0.2)  # without the hook, a worker that is still busy with the request ends at once
        server.daemon.process.terminate()
        time.sleep(0.7)
        origin.released.set()
        server.daemon.process.wait(30)

    assert stored(server, image) == ("active", DATA)
    assert "Traceback" not in server.log.read_text()


def test_uwsgi_with_two_kinds_of_socket_rolls_back_an_import_that_outlasts_its_mercy(tmp_path, origin):
    plain = free_port()
    sockets = f"https-socket = {{address}},{{certificate}}\nhttp-socket = 127.0.0.1:{plain}\nworker-reload-mercy = 3"
    with DebianUwsgi(tmp_path, COMMON + MODULE + GRACEFUL + sockets, LOOPBACK_ALLOWED) as server:
        for client in (server.client, Client(plain)):
            image = client.create()
            assert client.upload(image, in_pieces(DATA), {"X-Forwarded-Proto": "https"}).status == 204
            assert client.holds(image, DATA)
        image = begin_import(server, origin)

    assert stored(server, image) == ("queued", None)


def test_apache_transfers_imports_and_rolls_back_when_it_stops(tmp_path, origin):
    with Apache(tmp_path, ["wsgi"], MOD_WSGI, LOOPBACK_ALLOWED) as server:
        check_transfers(server)
        unfinished = begin_import(server, origin)
        image, method = server.client.create(), {"name": "web-download", "uri": origin.serve("/quick", DATA)}
        server.client.call("POST", f"/v2/images/{image}/import", {"method": method})
        until(lambda: server.client.holds(image, DATA))
        server.stop(signal.SIGWINCH)  # graceful-stop

    assert stored(server, unfinished) == ("queued", None)
    assert "Traceback" not in server.log.read_text()


def test_apaches_processes_share_the_memory(tmp_path):
    (tmp_path / "memory.wsgi").write_text(
        "from glance_core.runtime import machine\n"
        "machine.memory_limit = lambda: 600 << 20\n"
        "from glance_core import Budget\n"
        "from glance_plugins.wsgi import app\n"
        "def application(environ, start_response):\n"
        "    start_response('200 OK', [])\n"
        "    return [b'%d' % app._context.shared(Budget).memory]\n"
    )
    with Apache(tmp_path, ["wsgi"], MOD_WSGI.replace("{script}", f"{tmp_path}/memory.wsgi")) as server:
        assert server.client.get("/").json == 150 * MIB


def test_uwsgi_behind_apaches_proxy(tmp_path):
    port = free_port()
    settings = f"http-socket = {{address}}\nsocket = 127.0.0.1:{port}\nsocket-timeout = 2\nthreads = 4"
    with DebianUwsgi(tmp_path / "uwsgi", COMMON + MODULE + settings) as behind:
        with Apache(tmp_path / "http", ["proxy", "proxy_http"], f"ProxyPass / {behind.url}/") as proxy:
            check_transfers(proxy)
        with Apache(tmp_path / "own", ["proxy", "proxy_uwsgi"], f"ProxyPass / uwsgi://127.0.0.1:{port}/") as proxy:
            assert proxy.client.holds(proxy.client.uploaded(DATA), DATA)
            image = proxy.client.create()
            answer = proxy.client.upload(image, iter([b"4\r\ndata\r\n0\r\n\r\n"]))
            assert (answer.status, proxy.client.show(image)["status"]) == (411, "queued")


def test_the_script_is_a_program_too(tmp_path):
    server = Server(tmp_path, {"DEFAULT": {"bind_port": free_port()}})
    address, log = ["--host", "127.0.0.1", "-p", str(server.port)], tmp_path / "$log"
    server.command = lambda: [SCRIPT, *address, "--", "--config-dir", server.etc, "--logfile", log, "--use-json"]
    with server:
        assert server.client.holds(server.client.uploaded(b"data"), b"data")

    assert any("/v2/images" in json.loads(line)["message"] for line in log.read_text().splitlines())


def test_a_program_that_ends_without_closing_the_service_finishes_its_import(tmp_path, origin):
    server = Server(tmp_path, LOOPBACK_ALLOWED)
    sync(server.etc)
    program = (
        "import sys, glance_core\n"
        "admin = glance_core.Glance.from_config(sys.argv[1]).as_admin()\n"
        "image = admin.images.create(disk_format='raw', container_format='bare')\n"
        "admin.imports.start(image.id, 'web-download', {'uri': sys.argv[2]})\n"
        "print(image.id, flush=True)\n"
    )
    command = [sys.executable, "-c", program, server.etc, origin.trickling("/disk", DATA)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        image = process.stdout.readline().strip()
        time.sleep(0.3)
        origin.released.set()

    assert stored(server, image) == ("active", DATA)
