"""A real haproxy in front of numbered nodes. It repeats no request, so the client sees every failure."""

import csv
import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.client import until
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import need

CONFIG = """
global
    stats socket {folder}/admin level admin
    nbthread 1
defaults
    mode http
    retries 0
    timeout connect 30s
    timeout client 120s
    timeout server 120s
listen glance
    bind 127.0.0.1:{port}
    balance roundrobin
    option http-server-close
"""


class Haproxy:
    def __init__(self, ports):
        self.port, self._folder = free_port(), Path(tempfile.mkdtemp())  # a socket's path must be short
        nodes = "".join(f"    server node{number} 127.0.0.1:{port}\n" for number, port in enumerate(ports))
        (config := self._folder / "haproxy.cfg").write_text(CONFIG.format(folder=self._folder, port=self.port) + nodes)
        self._daemon = Daemon([need("haproxy"), "-db", "-f", config], self._folder / "log", lambda: listens(self.port))

    def close(self):
        self._daemon.stop()
        shutil.rmtree(self._folder)

    @contextmanager
    def without(self, node):
        """Inside the block, the node has finished its requests and gets no new ones."""
        self._ask(f"set server glance/node{node} state drain")
        until(lambda: self._figure(node, "scur") == 0, 60)
        yield
        self._ask(f"set server glance/node{node} state ready")

    def answered(self, node):
        return self._figure(node, "hrsp_2xx")

    def _figure(self, node, name):
        rows = csv.DictReader(self._ask("show stat").splitlines())
        return next(int(row[name]) for row in rows if row["svname"] == f"node{node}")

    def _ask(self, command):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self._folder / "admin"))
            admin.sendall(f"{command}\n".encode())
            return admin.makefile().read()
