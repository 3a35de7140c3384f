"""Programs that some tests need."""

import os
import shutil
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent


def need(name, *folders):
    """Return a program's path. If it is absent, skip the test; in CI, fail it."""
    search = os.pathsep.join(map(str, [BIN, os.environ.get("PATH", ""), "/usr/sbin", "/sbin", *folders]))
    return shutil.which(name, path=search) or absent(name)


def absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
