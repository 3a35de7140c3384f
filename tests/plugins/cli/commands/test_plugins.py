"""`glance-manage plugins`."""

import json
from importlib import metadata

import pytest

from glance_core.runtime.discovery import PUBLIC_GROUPS
from glance_plugins.cli import manage

FACTORY = "def factory(context): pass"


@pytest.fixture
def listed(capsys):
    def listed():
        status = manage.main(["--config-file", "/no/such/file", "plugins", "--json"])
        return status, json.loads(capsys.readouterr().out)["plugins"]

    return listed


def of_sample(plugins):
    return [each for each in plugins if each["distribution"] == "sample-plugin"]


def test_the_installed_plugins_all_load(listed):
    status, plugins = listed()

    assert ([each for each in plugins if each["error"]], status) == ([], 0)
    version = metadata.version("glance-core")
    assert ["glance_core.stores", "file", "glance-core", version, None] in [list(each.values()) for each in plugins]


def test_every_kind_is_listed_whatever_a_plugin_prints(install, listed):
    entry_points = "".join(f"[{group}]\nmine = sample_plugin:factory\n" for group in (*PUBLIC_GROUPS, "other.group"))
    entry_points = entry_points.replace(
        "commands]\nmine = sample_plugin:factory", "commands]\nmine = sample_plugin:ALL"
    )
    install(f"print('hello')\nALL = []\n{FACTORY}", entry_points)

    assert of_sample(listed()[1]) == [
        {"kind": group, "name": "mine", "distribution": "sample-plugin", "version": "1.2", "error": None}
        for group in sorted(PUBLIC_GROUPS)
    ]


STORE = "[glance_core.stores]\nmine = sample_plugin:factory"
FAILURES = {
    "missing dependency": ("import absent_module", STORE, "ModuleNotFoundError: No module named 'absent_module'"),
    "syntax error": ("def (", STORE, "SyntaxError"),
    "missing factory": ("", STORE, "has no attribute 'factory'"),
    "exit": ("raise SystemExit('no\\nlicence')", STORE, "SystemExit: no licence"),
    "module for factory": ("", STORE.removesuffix(":factory"), "is not a class or function"),
    "name taken": (FACTORY, STORE.replace("mine", "file"), "also taken by glance-core"),
    "misspelt group": (FACTORY, STORE.replace("stores", "store"), "did you mean 'glance_core.stores'?"),
    "hyphen in the group": (FACTORY, STORE.replace("_core", "-core"), "did you mean 'glance_core.stores'?"),
    "misspelt host": (FACTORY, STORE.replace("_core", "core"), "did you mean 'glance_core.stores'?"),
    "factory for commands": (FACTORY, STORE.replace("stores", "commands"), "must name a list of Command"),
    "broken command": ("import absent_module", STORE.replace("stores", "commands"), "absent_module"),
}


@pytest.mark.parametrize(("source", "entry_points", "cause"), FAILURES.values(), ids=FAILURES)
def test_says_why_a_plugin_cannot_load(install, capsys, source, entry_points, cause):
    install(source, entry_points)

    assert manage.main(["plugins"]) == 1

    heading, *lines = capsys.readouterr().out.splitlines()
    (line,) = (each for each in lines if each.split()[2] == "sample-plugin")
    assert heading.split() == ["Kind", "Name", "Distribution", "Version", "Status"]
    assert line.index("FAILED: ") == heading.index("Status")
    assert cause in line
