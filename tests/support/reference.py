"""OpenStack Glance itself, as a process, on the same kind of config as `Server`."""

import subprocess

from tests.support.programs import tool
from tests.support.servers import Server

# Glance has no flavor that trusts the identity headers: this is its Keystone pipeline without the token check.
TRUSTED_FLAVOR = """
[composite:glance-api-trusted-auth]
paste.composite_factory = glance.api:root_app_factory
/: trusted
/healthcheck: healthcheck

[pipeline:trusted]
pipeline = cors http_proxy_to_wsgi versionnegotiation context rootapp
"""


def stock_paste():
    return (tool("reference", "glance-manage").parents[1] / "etc/glance/glance-api-paste.ini").read_text()


class Reference(Server):
    """Under uWSGI, its documented server."""

    def __init__(self, workdir, config=None, *, workers=1, threads=8, **options):
        tasks = {"os_glance_tasks_store": {"filesystem_store_datadir": f"{workdir}/tasks"}}
        super().__init__(workdir, tasks | (config or {}), workers=workers, **options)
        self.workers, self.threads = workers, threads
        # Or else the CORS filter looks for its options in /etc/glance.
        cors = "[filter:cors]\noslo_config_file = %(here)s/glance-api.conf\n"
        (self.etc / "glance-api-paste.ini").write_text(stock_paste().replace("[filter:cors]\n", cors) + TRUSTED_FLAVOR)

    def command(self):
        return [
            tool("reference", "pyuwsgi"),
            *("--http-socket", f"127.0.0.1:{self.port}", "--module", "glance.wsgi.api:application"),
            *("--processes", str(self.workers), "--threads", str(self.threads)),
            *("--master", "--lazy-apps", "--need-app", "--die-on-term", "--disable-logging", "--thunder-lock"),
            *("--http-chunked-input", "--socket-timeout", "60", "--buffer-size", "65535"),
            *("--chunked-input-limit", str(64 << 20), "--add-header", "Connection: close"),
        ]

    def manage(self, *arguments):
        command = [tool("reference", "glance-manage"), "--config-dir", self.etc, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.workdir, timeout=600)
        assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
        return done.stdout

    def start(self, *, sync=True, **environment):
        if sync:
            self.manage("db", "sync")
        return super().start(sync=False, **environment)
