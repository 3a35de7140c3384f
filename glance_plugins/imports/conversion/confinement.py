"""Running a program on untrusted data, under limits."""

import os
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from glance_core.errors import ConfigError, LimitExceeded, Unavailable

CHECKPOINT_SECONDS = 0.2
INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH")  # Others may hold the service's secrets.
# By default, glibc reserves 64 MiB of address space for each thread's arena.
FIXED_VARIABLES = {"LC_ALL": "C", "MALLOC_ARENA_MAX": "2"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    cpu_seconds: int
    wall_seconds: float
    address_space: int
    file_size: int


class ConfinedProgram:
    """A program that runs under resource limits.

    prlimit sets them and then executes it, so it never runs without them.
    """

    def __init__(self, name: str) -> None:
        self._name, self._path, self._prlimit = name, _find(name), _find("prlimit", os.defpath)

    def run(
        self, arguments: Sequence[str | Path], limits: Limits, checkpoint: Callable[[], None]
    ) -> subprocess.CompletedProcess[str]:
        """Run the program to its end. It is killed if `checkpoint` raises, or its time is up."""
        with self._start(arguments, limits) as process:
            try:
                output, errors = self._wait(process, limits.wall_seconds, checkpoint)
            finally:
                process.kill()
        if process.returncode == -signal.SIGXCPU:
            raise LimitExceeded(f"{self._name} was stopped at its limit of {limits.cpu_seconds} s of CPU time.")
        # A thread that blocks the signal gets an error instead.
        if process.returncode == -signal.SIGXFSZ or (process.returncode and "File too large" in errors):
            raise LimitExceeded(f"{self._name} was stopped at its limit of {limits.file_size} bytes of output.")
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def _start(self, arguments: Sequence[str | Path], limits: Limits) -> subprocess.Popen[str]:
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        try:
            return subprocess.Popen(
                [self._prlimit, *_prlimit_options(limits), "--", self._path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=inherited | FIXED_VARIABLES,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise Unavailable(f"{self._name} cannot be started: {error.strerror}.") from None

    def _wait(self, process: subprocess.Popen[str], seconds: float, checkpoint: Callable[[], None]) -> tuple[str, str]:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                return process.communicate(timeout=CHECKPOINT_SECONDS)
            except subprocess.TimeoutExpired:
                checkpoint()
        raise LimitExceeded(f"{self._name} was stopped at its time limit of {seconds:g} s.")


def _find(name: str, fallback: str | None = None) -> str:
    path = shutil.which(name) or shutil.which(name, path=fallback)
    if path is None:
        raise ConfigError(f"the import step image_conversion needs the program {name}, which is not on the PATH")
    return os.path.abspath(path)


def _prlimit_options(limits: Limits) -> list[str]:
    def grantable(kind: int, wanted: int) -> int:
        _, own = resource.getrlimit(kind)
        return wanted if own == resource.RLIM_INFINITY else min(wanted, own)

    # The soft limit sends SIGXCPU, which tells the cause; the hard one sends SIGKILL.
    soft, hard = (grantable(resource.RLIMIT_CPU, limits.cpu_seconds + grace) for grace in (0, 5))
    return [
        f"--cpu={soft}:{hard}",
        f"--as={grantable(resource.RLIMIT_AS, limits.address_space)}",
        f"--fsize={grantable(resource.RLIMIT_FSIZE, limits.file_size)}",
        "--core=0",
    ]
