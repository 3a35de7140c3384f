"""The `openstack` command. One process imports it and forks for each call, since the imports take most of its time."""

import gc
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace


class Openstack:
    """It runs in `workdir`, with none of the user's own clouds, proxies or caches."""

    def __init__(self, workdir):
        self.workdir = Path(workdir)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        environment = {"HOME": str(workdir), "LC_ALL": "C.UTF-8"}
        # With -P, or this file would be the package openstack.
        self._process = subprocess.Popen([sys.executable, "-P", __file__], cwd=workdir, env=environment, **pipes)

    def run(self, login, *arguments, status=0):
        """Return what it printed, as `out` and `err`. `login` has the OS_ variables."""
        print(json.dumps([login, list(map(str, arguments))]), file=self._process.stdin)
        ended = int(self._process.stdout.readline())
        printed = SimpleNamespace(**{name: (self.workdir / name).read_bytes().decode() for name in ("out", "err")})
        assert ended == status, printed
        return printed

    def json(self, login, *arguments):
        return json.loads(self.run(login, *arguments, "-f", "json").out)

    def close(self):
        self._process.communicate()


def _serve():
    from openstackclient.shell import main

    for module in ("openstackclient.image.v2.image", "cliff.formatters.table", "cliff.formatters.yaml_format"):
        import_module(module)
    gc.freeze()
    for line in sys.stdin:
        login, arguments = json.loads(line)
        if not (child := os.fork()):
            os.environ.update(login)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, name in enumerate(("out", "err"), 1):
                os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), number)
            try:
                status = main(arguments)
            except SystemExit as refusal:
                status = refusal.code
            sys.stdout.flush()
            os._exit(status)  # tearing the modules down is slow too
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
