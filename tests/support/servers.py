"""The project's own server, as a process."""

import contextlib
import http.client
import os
import resource
import signal
import socket
from pathlib import Path

from tests.support.client import MEMBER, OCTETS, Client, until
from tests.support.config import data_files, write_config
from tests.support.config import sync as sync_database
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import BIN, need


class Server:
    """glance-api with its config, database and file stores under `workdir`; options are `write_config`'s."""

    def __init__(self, workdir, config=None, *, workers=1, port=None, **options):
        self.workdir, self.port = Path(workdir), port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        config = dict(config or {})
        own = {"bind_port": self.port, "workers": workers, "worker_self_reference_url": self.url}
        config["DEFAULT"] = own | config.get("DEFAULT", {})
        self.etc = write_config(workdir, config, **options)
        self.log = self.workdir / "server.log"
        self.client = Client(self.port)
        self.daemon = None

    def command(self):
        return [BIN / "glance-api", "--config-dir", self.etc]

    def start(self, *, sync=True, **environment):
        if sync:
            sync_database(self.etc)
        environment = {**os.environ, "OS_GLANCE_CONFIG_DIR": str(self.etc), **environment}
        self.daemon = Daemon(self.command(), self.log, self._answers, env=environment, cwd=self.workdir)
        return self

    def stop(self, how=signal.SIGTERM):
        if self.daemon:
            self.daemon.stop(how)
            self.daemon = None
            until(lambda: not listens(self.port))

    def pids(self):
        """The master, and then its workers."""
        master = self.daemon.process.pid
        return [master, *map(int, Path(f"/proc/{master}/task/{master}/children").read_text().split())]

    def limit_files(self, size):
        """Stands for a full disk, which takes privileges to make: the workers cannot write past `size` in any file."""
        for pid in self.pids()[1:]:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def data_files(self):
        return data_files(self.workdir)

    def connect(self):
        connection, tls = socket.create_connection(("127.0.0.1", self.port), timeout=30), self.client.tls
        return tls.wrap_socket(connection, server_hostname="127.0.0.1") if tls else connection

    def half_upload(self, image, data, *, chunked=False, to="file"):
        """Send half of an upload, and return the open connection."""
        half = data[: len(data) // 2]
        framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": len(data)}
        headers = {**MEMBER, **OCTETS, "Host": f"127.0.0.1:{self.port}", **framing}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection = self.connect()
        connection.sendall(f"PUT /v2/images/{image}/{to} HTTP/1.1\r\n{head}\r\n".encode())
        connection.sendall(b"%x\r\n%b\r\n" % (len(half), half) if chunked else half)
        until(lambda: self.client.show(image)["status"] != "queued")
        return connection

    def raw_upload(self, image, framing, body, *, to="file", hang_up=False):
        """Send an upload with exactly these framing headers and bytes, and return the status."""
        headers = {**MEMBER, **OCTETS, "Host": f"127.0.0.1:{self.port}", **framing}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with self.connect() as connection:
            connection.sendall(f"PUT /v2/images/{image}/{to} HTTP/1.1\r\n{head}\r\n".encode() + body)
            if hang_up:
                connection.shutdown(socket.SHUT_WR)
            return int(connection.recv(12).split()[1])

    def _answers(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self.client.get("/versions").status == 200

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()


class Uwsgi(Server):
    """The importable application under PyPI's uWSGI, which a SIGTERM ends at once."""

    def command(self):
        return [
            need("pyuwsgi"),
            *("--http-socket", f"127.0.0.1:{self.port}", "--module", "glance_plugins.wsgi.app:application"),
            *("--master", "--processes", "2", "--threads", "16", "--need-app", "--die-on-term"),
            *(
                "--socket-timeout",
                "60",
                "--buffer-size",
                "65535",
            ),
            *("--add-header", "Connection: close"),
        ]
