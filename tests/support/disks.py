"""Disk images, as the real tools write them."""

import random
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.programs import need

MIB = 1 << 20
DISK_SIZE = 4 * MIB


def noise(size, seed=1):
    """Return incompressible bytes, the same for the same seed."""
    return random.Random(seed).randbytes(size)


def disk(fmt="qcow2", options=""):
    """Return a 4 MiB disk, half noise and half holes, written with `qemu-img convert -o options`."""
    need("qemu-img")  # also when another test has made the disk
    return _disk(fmt, options)


@cache
def _disk(fmt, options):
    return convert(noise(DISK_SIZE // 2).ljust(DISK_SIZE, b"\0"), fmt, options)


def convert(content, fmt, options="", *flags):
    """Return a disk in which the guest sees `content`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "content").write_bytes(content)
        options = ["-o", options] if options else []
        driver = "vpc" if fmt == "vhd" else fmt
        run("qemu-img", "convert", "-f", "raw", "-O", driver, *options, *flags, "content", "disk", cwd=folder)
        return Path(folder, "disk").read_bytes()


def run(program, *arguments, cwd=None, stdin=""):
    """Run an installed program, which must succeed, and return its output."""
    command = [need(program), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{command}: {done.stderr or done.stdout}"
    return done.stdout
