"""The application under Debian's uWSGI and Apache. They embed the system's Python, and get this one's packages."""

import os
import site
import ssl
import sys
from pathlib import Path

from tests.k8s.rig.certificates import self_signed
from tests.support.programs import BIN, absent, need
from tests.support.servers import Server

MODULES = Path("/usr/lib/apache2/modules")
SCRIPT = BIN / "glance-wsgi-api"


def certify(server):
    """Make a certificate that the server's client trusts, and return its file and that of its key."""
    files = self_signed(server.workdir / "server", ["127.0.0.1"])
    server.client.tls = ssl.create_default_context(cafile=files[0])
    return files


def packages(server):
    """Return a folder for PYTHONPATH that brings in this environment. PYTHONPATH alone would skip its .pth files."""
    (folder := server.workdir / "python").mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(
        f"import site, sys\nsite.addsitedir({site.getsitepackages()[0]!r})\n"
        "sys.path.sort(key=lambda path: path.endswith('dist-packages'))\n"
    )
    return folder


def _need_module(path):
    version = f"libpython{sys.version_info.major}.{sys.version_info.minor}".encode()
    if not (path.exists() and version in path.read_bytes()):
        absent(f"{path.name} for this version of Python")
    return path


class DebianUwsgi(Server):
    """`settings` are the lines of uwsgi.ini, with {address}, {script} and, for TLS, {certificate}."""

    def __init__(self, workdir, settings, config=None, **options):
        super().__init__(workdir, config, **options)
        certificate = ",".join(map(str, certify(self))) if "{certificate}" in settings else None
        self.settings = settings.format(address=f"127.0.0.1:{self.port}", script=SCRIPT, certificate=certificate)

    def command(self):
        program, plugin = need("uwsgi-core"), _need_module(Path("/usr/lib/uwsgi/plugins/python3_plugin.so"))
        (self.etc / "uwsgi.ini").write_text(f"[uwsgi]\nplugin = {plugin}\n{self.settings}\n")
        return ["env", f"PYTHONPATH={packages(self)}", program, "--ini", self.etc / "uwsgi.ini"]


class Apache(Server):
    """Apache with these further `modules` and `directives`, which may have {script}."""

    def __init__(self, workdir, modules, directives, config=None, **options):
        super().__init__(workdir, config, **options)
        self.modules, self.directives = ["mpm_event", "authz_core", *modules], directives

    def command(self):
        program = need("apache2")
        if "wsgi" in self.modules:
            _need_module(MODULES / "mod_wsgi.so")
        lines = [
            *(f"LoadModule {name}_module {MODULES}/mod_{name}.so" for name in self.modules),
            *(f"ServerRoot {self.workdir}", "ServerName localhost", f"Listen 127.0.0.1:{self.port}"),
            *(f"ErrorLog {self.log}", "PidFile httpd.pid", "DefaultRuntimeDir .", "LimitRequestBody 0"),
            self.directives.format(script=SCRIPT),
        ]
        (self.etc / "httpd").write_text("\n".join(lines) + "\n")
        # mod_wsgi refuses to run as root. In this namespace the same user has another number, and so keeps its files.
        as_other = [] if os.geteuid() else [need("unshare"), "--user", "--map-user=33", "--map-group=33"]
        return [*as_other, "env", f"PYTHONPATH={packages(self)}", program, "-f", self.etc / "httpd", "-DFOREGROUND"]
