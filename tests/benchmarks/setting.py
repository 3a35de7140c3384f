"""What the servers of a run share: scratch space, a database, and the callers' identities."""

import contextlib
import io
import os
import platform
import re
import signal
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from glance_plugins.cli import manage
from tests.benchmarks.payloads import Payload, bare_server
from tests.benchmarks.wire import MIB, expect
from tests.support import databases
from tests.support.client import identity
from tests.support.keystone import Keystone

WORKERS = 2


class Setting:
    """The surroundings of one run. Whatever it starts ends with `stack`.

    `reader`, `writer` and `admin` are the headers of three callers.
    """

    def __init__(self, stack, *, database="sqlite", keystone=False, quick=False, image_bytes=None):
        self.quick, self.image_bytes = quick, image_bytes or (128 if quick else 1024) * MIB
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.payload = cache(lambda disk_format="raw": Payload(self.folder, disk_format, self.image_bytes))
        self.bare_port = stack.enter_context(bare_server(self.folder / "raw"))
        kind = {"mariadb": databases.MariaDB, "postgresql": databases.PostgreSQL}.get(database)
        self._database_server = kind and stack.enter_context(contextlib.closing(kind()))
        self._config = {
            "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": f"[{self.bare_port}]"}
        }
        self._flavor, self.reader_project = "trusted-auth", "project-0"
        # Glance wants a token even where it does not check one.
        self.reader, self.writer, self.admin = (
            identity(*caller) | {"X-Auth-Token": "unused"}
            for caller in ([self.reader_project], ["writer"], ["admin", "admin,member,reader"])
        )
        if keystone:
            self._log_in(stack.enter_context(Keystone(self.folder / "keystone")))

    @contextlib.contextmanager
    def server(self, kind):
        """Yield a server that is not started, and the URL of its empty database."""
        with tempfile.TemporaryDirectory(dir=self.folder) as workdir:
            own = self._database_server
            url = own.new_database() if own else f"sqlite:///{workdir}/glance.sqlite"
            server = kind(workdir, self._config, workers=WORKERS, database=url, flavor=self._flavor)
            try:
                yield server, url
            finally:
                server.stop()

    def _log_in(self, keystone):
        self._config |= keystone.glance_config("http://127.0.0.1:9292", limits=None)
        self._flavor = "keystone"
        _, self.reader_project = keystone.add_user("reader", "reader")
        keystone.add_user("writer", "writer")
        self.reader, self.writer, self.admin = (
            {"X-Auth-Token": keystone.token(name, name)} for name in ("reader", "writer", "admin")
        )


def run_manage(server, *words):
    """Run this project's glance-manage in this process, so that no start-up is timed. Return its output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = manage.main(["--config-dir", str(server.etc), *words])
    expect(f"exit status of {' '.join(words)} ({output.getvalue()[-200:]})", status, 0)
    return output.getvalue()


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"


def run(main):
    """Exit with what `main` returns. SIGTERM unwinds it, so that its servers stop."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as absent:
        sys.exit(str(absent))
