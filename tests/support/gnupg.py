"""Keys and signatures by the real gpg, in a folder of its own."""

import os
import re
import signal
import subprocess
from pathlib import Path

from tests.support.programs import need


class GnuPG:
    """Unless a call says otherwise with `on`, it is 1 January 2020 there."""

    def __init__(self, home):
        self._home = Path(home)
        self._command = [need("gpg"), "--homedir", home, "--batch", "--yes", "--no-auto-check-trustdb"]
        self._command += ["--disable-dirmngr", "--pinentry-mode", "loopback", "--passphrase", ""]

    def run(self, *arguments, stdin=b"", on="20200101"):
        command = [*self._command, "--faked-system-time", f"{on}T000000!", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout

    def key(self, name, *options, algorithm="ed25519", usage="sign", expires="never"):
        """Make a key, and return its fingerprint."""
        said = self.run("--status-fd", "1", *options, "--quick-generate-key", name, algorithm, usage, expires)
        return re.search(rb"KEY_CREATED \w (\w+)", said)[1].decode()

    def public(self, *keys):
        return self.run("--armor", "--export", *keys).decode()

    def sign(self, data, *keys, how=("--detach-sign",)):
        return self.run(*(f"--local-user={key}" for key in keys), *how, stdin=data)

    def edit(self, key, *answers, on):
        self.run("--command-fd", "0", "--edit-key", key, stdin="\n".join([*answers, "save", ""]).encode(), on=on)

    def close(self):
        command = [need("gpg-connect-agent"), "--homedir", self._home, "--no-autostart", "getinfo pid", "/bye"]
        if agent := re.match(rb"D (\d+)", subprocess.run(command, capture_output=True).stdout):
            os.kill(int(agent[1]), signal.SIGTERM)
