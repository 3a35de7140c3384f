"""Archives, as the real tools write them."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.disks import MIB, noise, run
from tests.support.programs import need

TAR_FLAVOURS = {
    "v7": "--format=v7",
    "ustar": "--format=ustar",
    "gnu": "--format=gnu",
    "pax": "--format=pax",
    "sparse oldgnu": "--format=oldgnu --sparse --hole-detection=raw",
    "sparse gnu": "--format=gnu --sparse",
    "sparse pax 0.0": "--format=pax --sparse --sparse-version=0.0",
    "sparse pax 0.1": "--format=pax --sparse --sparse-version=0.1",
    "sparse pax 1.0": "--format=pax --sparse --sparse-version=1.0",
}
RAMDISK_PACKINGS = ("cat", "gzip", "bzip2", "xz -0 --check=crc32", "xz -0 -F lzma", "zstd", "lz4", "lz4 -l", "lzop")


@cache
def piped(command, content):
    program, *arguments = command.split()
    return subprocess.run([need(program), *arguments], input=content, capture_output=True, check=True).stdout


@cache
def ramdisk(command):
    """Return an initramfs that is longer than the head that it is recognised by, packed by a command."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "init").write_bytes(noise(MIB + MIB // 4))
        run("cpio", "-o", "-H", "newc", "-O", "archive", cwd=folder, stdin="init\n")
        return piped(command, Path(folder, "archive").read_bytes())


def archived(files, *command):
    """Return the file `archive` that a command writes, given the names of `files`, whose zeros are holes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                for start in range(0, len(data), 4096):
                    if (block := data[start : start + 4096]).strip(b"\0"):
                        file.seek(start)
                        file.write(block)
                file.truncate(len(data))
        run(*command, *files, cwd=folder)
        return next(Path(folder).glob("archive*")).read_bytes()


def tarred(files, options=""):
    return archived(files, "tar", *options.split(), "-cf", "archive")
