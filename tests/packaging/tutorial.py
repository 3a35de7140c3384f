"""Follow the tutorial of docs/plugins.md in an empty folder, with the installed wheels and nothing else."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from examples import save, titled_blocks

import glance_core

assert glance_core.__file__.startswith(sys.prefix), f"{glance_core.__file__} is not the installed copy"
blocks = titled_blocks(Path(__file__).parents[2] / "docs/plugins.md")
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = str(probe.getsockname()[1])  # the page's own may be taken
names = ("pyproject.toml", "shelf.py", "test_shelf.py", "glance.conf")
with tempfile.TemporaryDirectory() as folder:
    save({name: blocks[name].replace("9292", port) for name in names}, folder)
    script = blocks["run"].replace("9292", port) + "wait\n"
    with subprocess.Popen(["bash", "-euo", "pipefail", "-c", script], cwd=folder, start_new_session=True) as shell:
        try:
            assert shell.wait(300) == 0, "a command of the tutorial failed"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert [path.read_bytes() for path in Path(folder, "attic").iterdir()] == [b"a disk"]
print("\nThe tutorial's store serves an upload.")
