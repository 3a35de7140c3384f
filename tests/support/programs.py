"""Programs that some tests need."""

import os
import shutil
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("GLANCE_TEST_TOOLS") or Path(sys.prefix, "tools")).absolute()

only_the_environment = False  # true during a test of `make test`, which must pass on a bare machine


def need(name, *folders):
    """Return a program's path. If it is absent, skip the test; in CI, fail it."""
    if not (BIN / name).exists():
        _require_marker(name)
    search = os.pathsep.join(map(str, [BIN, os.environ.get("PATH", ""), "/usr/sbin", "/sbin", *folders]))
    return shutil.which(name, path=search) or absent(name)


def tool(environment, name):
    """As `need`, for a program in one of the environments that `make tools` builds."""
    _require_marker(name)
    path = TOOLS / environment / "bin" / name
    return path if path.exists() else absent(f"{name} of {environment} (make tools)")


def absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def _require_marker(name):
    if only_the_environment:
        pytest.fail(f"a test that needs {name} must have the marker programs or servers")
