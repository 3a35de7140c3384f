"""A real Open Policy Agent on loopback."""

import signal
import subprocess
import sys
from functools import cache

from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import tool


@cache
def shipped_rego():
    command = [sys.executable, "-m", "glance_plugins.policy.opa"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Opa:
    """It has the shipped policy, and the Rego in `extra`. `flags` are those of `opa run`."""

    def __init__(self, folder, *extra, flags=(), scheme="http", port=None):
        self.port = port or free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        files = [folder / f"policy{number}.rego" for number in range(len(extra) + 1)]
        for file, text in zip(files, [shipped_rego(), *extra], strict=True):
            file.write_text(text)
        command = [tool("opa", "opa"), "run", "--server", f"--addr={self.url}", "--skip-version-check", *flags, *files]
        self.daemon = Daemon(command, folder / "opa.log", lambda: listens(self.port), env={"HOME": str(folder)})

    def close(self):
        self.daemon.stop(signal.SIGKILL)
