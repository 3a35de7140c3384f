"""A real RabbitMQ, with a port mapper of its own and every listener on loopback."""

import os
import signal
from pathlib import Path

from tests.support.client import until
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import need

# Debian's command on the PATH is a wrapper that changes to the system's user and folders.
_DEBIAN_SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


class RabbitMQ:
    """`url` is known before `start`, so that a test can begin with the broker down."""

    def __init__(self, workdir):
        self._server = _DEBIAN_SERVER if _DEBIAN_SERVER.exists() else need("rabbitmq-server")
        self._epmd = need("epmd")
        self.workdir = Path(workdir).absolute()
        self.port, self._distribution_port, self._epmd_port = free_port(), free_port(), free_port()
        self.url = f"rabbit://guest:guest@127.0.0.1:{self.port}/"
        self.daemons = []

    def start(self):
        self.workdir.mkdir(parents=True, exist_ok=True)
        (self.workdir / "rabbitmq.conf").write_text(f"listeners.tcp.only = 127.0.0.1:{self.port}\n")
        (self.workdir / "enabled_plugins").write_text("[].\n")
        try:
            epmd = [self._epmd, "-address", "127.0.0.1", "-port", str(self._epmd_port)]
            self._run(epmd, self._epmd_port)
            self._run([self._server], self.port)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        while self.daemons:
            self.daemons.pop().stop(signal.SIGKILL)
        until(lambda: not listens(self.port))

    def _run(self, command, port):
        options = {"cwd": self.workdir, "env": self._environment(), "seconds": 120}
        self.daemons.append(Daemon(command, self.workdir / "log", lambda: listens(port), **options))

    def _environment(self):
        loopback = "-kernel inet_dist_use_interface {127,0,0,1}"
        return {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": self.workdir,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_FLAGS": f"{loopback} -start_epmd false",  # also for the short-lived nodes of its start-up
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 2 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONF_ENV_FILE": self.workdir / "absent",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.workdir / "absent.config",
            "RABBITMQ_CONFIG_FILE": self.workdir / "rabbitmq.conf",
            "RABBITMQ_CONFIG_FILES": self.workdir / "absent.d",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.workdir / "enabled_plugins",
            "RABBITMQ_MNESIA_BASE": self.workdir / "data",
            "RABBITMQ_LOG_BASE": self.workdir,
            "RABBITMQ_LOGS": "-",
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()
