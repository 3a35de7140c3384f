"""Ansible's collection openstack.cloud, run from the environment that `make tools` builds."""

import json
import subprocess
from pathlib import Path

from tests.support.programs import tool


class Ansible:
    """`login` has the OS_ variables, as from `Keystone.environment`. A call takes about three seconds."""

    def __init__(self, workdir, login):
        self._program, self._home = tool("ansible", "ansible"), Path(workdir, "ansible")
        self._home.mkdir(exist_ok=True)
        self._environment = {
            **login,
            "HOME": str(self._home),
            "PATH": "/usr/bin:/bin",
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_COLLECTIONS_PATH": str(self._program.parents[1]),
            "ANSIBLE_REMOTE_TEMP": str(self._home / "tmp"),
            "ANSIBLE_PIPELINING": "true",
        }

    def run(self, module, **arguments):
        """Return the result of one task, which must succeed."""
        command = [self._program, "localhost", "-m", f"openstack.cloud.{module}", "-a", json.dumps(arguments)]
        options = {"cwd": self._home, "env": self._environment, "stdin": subprocess.DEVNULL, "timeout": 120}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.partition(" => ")[2])

    def image_ids(self, name):
        """The images that `image_info` finds by this name."""
        return [image["id"] for image in self.run("image_info", name=name)["images"]]
