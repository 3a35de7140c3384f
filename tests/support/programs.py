"""Programs that some tests need."""

import os
import shutil
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("GLANCE_TEST_TOOLS") or Path(sys.prefix, "tools")).absolute()


def need(name, *folders):
    """Return a program's path. If it is absent, skip the test; in CI, fail it."""
    search = os.pathsep.join(map(str, [BIN, os.environ.get("PATH", ""), "/usr/sbin", "/sbin", *folders]))
    return shutil.which(name, path=search) or absent(name)


def tool(environment, name):
    """As `need`, for a program in one of the environments that `make tools` builds."""
    path = TOOLS / environment / "bin" / name
    return path if path.exists() else absent(f"{name} of {environment} (make tools)")


def absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
