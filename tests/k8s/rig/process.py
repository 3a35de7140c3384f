"""One run of a container's command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.programs import need

LAUNCHER = Path(__file__).with_name("launcher.py")


class Process:
    """A container's running command.

    It dies with the thread that made it. `error` says why the command could not start.
    """

    def __init__(self, spec, folder, log):
        self._spec = spec
        (folder / "spec.json").write_text(json.dumps(spec))
        reading, writing = os.pipe()
        command = [sys.executable, "-I", "-S", LAUNCHER, folder / "spec.json", str(writing)]
        with open(log, "ab") as output, open(reading) as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "pass_fds": [writing]}
            self._launcher = subprocess.Popen(command, start_new_session=True, **streams)
            os.close(writing)
            self.error = errors.read()

    @property
    def exit_code(self):
        return self._launcher.returncode

    def wait(self):
        self._launcher.wait()

    def terminate(self):
        self._launcher.send_signal(signal.SIGTERM)

    def kill(self):
        self._launcher.send_signal(signal.SIGUSR1)

    def exec(self, command, seconds):
        pid, spec = self._launcher.pid, self._spec
        first = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        if not first:
            raise ProcessLookupError("the container has ended")
        enter = [need("nsenter"), f"--target={first}", "--mount", "--pid", "--uts", "--root", "--wd"]
        groups = ",".join(map(str, spec["groups"]))
        user = [need("setpriv"), f"--reuid={spec['user']}", f"--regid={spec['groups'][0]}", f"--groups={groups}"]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
        return subprocess.run([*enter, *user, *command], env=spec["env"], timeout=seconds, **options)
