"""Every test of every suite can fail: it passes a sound plugin, and fails that plugin once it has a flaw."""

import re
import subprocess
import sys
from collections import defaultdict
from xml.etree import ElementTree

import pytest

from glance_core import testing
from tests.core.testing.flawed import hooks, imports, judges, stores, upgrades
from tests.support.programs import ROOT

MODULES = [hooks, imports, judges, stores, upgrades]
SUITES = [each for module in MODULES for name, each in vars(module).items() if name.startswith("Test")]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """By suite, test and flaw: what became of each of its cases."""
    folder = tmp_path_factory.mktemp("flawed")
    options = ["-p", "tests.core.testing.flawed", "-p", "no:cacheprovider", "--noconftest", "--tb=no", "--assert=plain"]
    options += [f"--basetemp={folder}/tmp", f"--junitxml={folder}/report.xml"]
    command = [sys.executable, "-m", "pytest", *options, *(module.__file__ for module in MODULES)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr
    found = defaultdict(set)
    for case in ElementTree.parse(folder / "report.xml").iter("testcase"):
        test, flaw = re.match(r"(\w+)\[([^]-]+)", case.get("name")).groups()
        found[case.get("classname").rpartition(".")[2], test, flaw].add(case[0].tag if len(case) else "pass")
    return found


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__base__.__name__)
def test_each_test_passes_the_sound_plugin_and_finds_its_flaws(outcomes, suite):
    for test in (name for name in dir(suite) if name.startswith("test_")):
        assert outcomes[suite.__name__, test, "sound"] == {"pass"}, test
        assert suite.FLAWS.get(test), f"no flaw shows that {test} can fail"
        for flaw in suite.FLAWS[test]:
            assert "failure" in outcomes[suite.__name__, test, flaw], f"{test} misses the flaw: {flaw}"


def test_every_suite_is_shown_to_fail():
    published = [getattr(testing, name) for name in testing.__all__ if name.endswith("Contract")]

    assert [each for each in published if not any(issubclass(suite, each) for suite in SUITES)] == []
