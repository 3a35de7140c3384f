"""A machine that a deployment tool has set up."""

import contextlib
import grp
import http.client
import os
import pwd
import re
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support import hosts
from tests.support.client import Client, until
from tests.support.processes import Daemon, free_port
from tests.support.programs import BIN, absent, need
from tests.support.reference import stock_paste

JOURNAL_BINDINGS = Path("/usr/lib/python3/dist-packages/systemd")


class Node(contextlib.ExitStack):
    """The tool's files under `workdir`, with `values` filled in.

    ~/.glance stands for /etc/glance: oslo.config looks in both, so the commands need no more flags than the tool's.
    """

    def __init__(self, tool, workdir, **values):
        super().__init__()
        self.tool, self.workdir, self.port, self.daemons = tool, workdir, free_port(), []
        self.etc, self.logs, self._journal = workdir / ".glance", workdir / "log", []
        self.values = values | {
            "etc": self.etc,
            "log": self.logs,
            "lib": workdir / "lib",
            "bin": BIN,
            "modules": hosts.MODULES,
            "port": self.port,
            "spare_port": free_port(),
            "user": pwd.getpwuid(os.geteuid()).pw_name,
            "group": grp.getgrgid(os.getegid()).gr_name,
            "sockets": self.enter_context(tempfile.TemporaryDirectory()),  # a socket's path must be short
        }
        for folder in (self.etc / "glance.conf.d", self.logs, workdir / "lib"):
            folder.mkdir(parents=True)
        (self.etc / "glance-api-paste.ini").write_text(stock_paste())  # unless the tool has one of its own
        source = Path(__file__).with_name(tool.folder) / "etc"
        for file in filter(Path.is_file, source.rglob("*")):
            (target := self.etc / file.relative_to(source)).parent.mkdir(exist_ok=True)
            target.write_text(self._filled(file.read_text()))
        self._packages = hosts.packages(self)
        self._environment = os.environ | {
            "HOME": str(workdir),
            "PYTHONPATH": str(self._packages),
            # A site's mirror is not on loopback.
            "OS_IMPORT_FILTERING_OPTS__ALLOWED_HOSTS": "127.0.0.1",
            "OS_IMPORT_FILTERING_OPTS__ALLOWED_PORTS": "[]",
        }
        self._wrapper = self._own_journal() if tool.log == "journal" else []

    def run(self, line):
        options = {"env": self._environment, "cwd": self.workdir, "timeout": 120}
        return subprocess.run(self._command(line), capture_output=True, text=True, **options)

    def start(self):
        for line in self.tool.servers:
            ready = self._answers if line == self.tool.servers[-1] else lambda: "Listening on" in self.log()
            self.daemons.append(
                Daemon(self._command(line), self.logs / "stdout", ready, env=self._environment, cwd=self.workdir)
            )
            self.callback(self.daemons[-1].stop, signal.SIGKILL)
        if "uwsgi" in self.tool.servers[0]:  # a worker that is still loading would miss the signal to stop
            count = int(re.search(r"processes = (\d+)", (self.etc / "glance-api-uwsgi.ini").read_text())[1])
            until(lambda: sum(file.read_text().count(") ready in ") for file in self.logs.iterdir()) == count, 60)

    def log(self):
        """Return what is in the place where the tool looks for the service's log."""
        if self.tool.log == "journal":
            return "\n".join(self._journal)
        file = self.logs / self.tool.log
        return file.read_text() if file.exists() else ""

    def _filled(self, text):
        return re.sub(r"@(\w+)@", lambda name: str(self.values[name[1]]), text)

    def _command(self, line):
        program, *words = map(self._filled, line.split())
        return [*self._wrapper, *(self._as_apaches_user() if program == "apache2" else []), need(program), *words]

    def _as_apaches_user(self):
        """mod_wsgi takes HOME from /etc/passwd, and refuses to run as root. In a namespace, root has another number."""
        number, passwd = os.geteuid() or 33, self.workdir / "passwd"
        passwd.write_text(f"root:x:0:0::/root:/bin/sh\nglance:x:{number}:{number}::{self.workdir}:/bin/false\n")
        as_other = [] if os.geteuid() else [need("unshare"), "--user", "--map-user=33", "--map-group=33"]
        return [*_with_mount(passwd, "/etc/passwd"), *as_other]

    def _answers(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return Client(self.port, {}).get("/healthcheck").status == 200

    def _own_journal(self):
        """Listen as journald does, and return the words that run a program with this socket in the place of its."""
        if not JOURNAL_BINDINGS.exists():
            absent("python3-systemd")
        (self._packages / "systemd").symlink_to(JOURNAL_BINDINGS)
        (folder := Path(self.values["sockets"], "systemd/journal")).mkdir(parents=True)
        journal = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        journal.bind(str(folder / "socket"))

        def receive():
            while entry := journal.recv(1 << 18):
                self._journal.append(entry.decode(errors="replace"))

        (thread := threading.Thread(target=receive, daemon=True)).start()
        self.callback(thread.join)
        self.callback(journal.shutdown, socket.SHUT_RD)
        return _with_mount(self.values["sockets"], "/run")


def _with_mount(source, target):
    """Return the words that run a program which alone sees `source` at `target`."""
    private = ["--mount", *(["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    return [need("unshare"), *private, "sh", "-c", f'mount -n --bind "$0" {target} && exec "$@"', source]
