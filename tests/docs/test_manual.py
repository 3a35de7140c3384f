"""The pages on plugins and the library are whole and true, and their examples use only what a stranger may."""

import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module
from unittest import mock

import pytest

from glance_core import ports
from glance_core.runtime.discovery import PUBLIC_GROUPS
from glance_core.runtime.plugin_checks import members
from tests.packaging.examples import save, titled_blocks
from tests.public_api import SNAPSHOT, parsed
from tests.public_api.surface import MODULES
from tests.support.programs import ROOT

TUTORIAL, PLUGINS, LIBRARY = (ROOT / "docs" / name for name in ("plugins.md", "plugin-reference.md", "library.md"))


def test_the_examples_of_plugins_pass_their_tests(tmp_path):
    blocks = titled_blocks(TUTORIAL) | titled_blocks(PLUGINS)
    save(blocks, tmp_path)

    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-rp", f"--basetemp={tmp_path}/tmp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    assert set(re.findall(r"PASSED (\w+\.py)", done.stdout)) == {name for name in blocks if name.startswith("test_")}
    assert "```python\n" not in TUTORIAL.read_text() + PLUGINS.read_text(), "an example without a title is not run"


def undocumented(text):
    """Each group, Protocol and member must stand in the text, a method or hook with its exact arguments."""
    wanted = [f"`{group}`" for group in PUBLIC_GROUPS]
    for port in (each for name in ports.__all__ if getattr(each := getattr(ports, name), "_is_protocol", False)):
        wanted.append(f"`{port.__name__}`")
        for name in members(port):
            is_method = inspect.isfunction(member := getattr(port, name))
            arguments = f"({', '.join(list(inspect.signature(member).parameters)[1:])})" if is_method else ""
            wanted.append(f"`{name}{arguments}`")
    return [each for each in wanted if each not in text]


def test_every_port_and_hook_is_documented():
    assert undocumented(PLUGINS.read_text()) == []


def test_a_new_port_hook_or_argument_is_missed_in_the_page():
    port = type("Copying", (), {"_is_protocol": True})
    with (
        mock.patch.multiple(ports, create=True, Copying=port, __all__=[*ports.__all__, "Copying"]),
        mock.patch.multiple(
            ports.HookSpecs, create=True, check_rename=lambda self, image: 0, on_event=lambda self, a: 0
        ),
    ):
        assert undocumented(PLUGINS.read_text()) == ["`on_event(a)`", "`check_rename(image)`", "`Copying`"]


def test_every_suite_and_use_case_is_documented():
    subjects = parsed(SNAPSHOT.read_text())
    of_suites = {name for each in subjects if each.startswith("glance_core.testing.") for name in each.split(".")[2:]}
    assert [name for name in of_suites if f"`{name}`" not in PLUGINS.read_text()] == []

    families = [each.rpartition(".")[2] for each in subjects if each.startswith("glance_core.Session.")]
    for family in (each for each in families if f"reached.{each.title()}" in subjects):
        (row,) = re.findall(rf"^\| `{family}` \|(.*)", LIBRARY.read_text(), re.MULTILINE)
        methods = {each.rpartition(".")[2] for each in subjects if each.startswith(f"reached.{family.title()}.")}
        assert set(re.findall(r"\w+", row)) == methods
    assert [name for name in MODULES if f"`{name}`" not in LIBRARY.read_text()] == []


def private_uses(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr) and ast.unparse(node.value) != "self":
            found.append(node.attr)
        elif isinstance(node, ast.Import):  # through a module, any name would be in reach
            found += [each.name for each in node.names if re.match(r"glance_(core|plugins|k8s)\b", each.name)]
        elif isinstance(node, ast.ImportFrom) and re.match(r"(glance_(core|plugins|k8s)|tests)\b", node.module or ""):
            public = import_module(node.module).__all__ if node.module in MODULES else ()
            found += [f"{node.module}.{each.name}" for each in node.names if each.name not in public]
    return found


def test_the_examples_use_only_public_names():
    sources = [path.read_text() for path in (ROOT / "docs/examples").rglob("*.py")]
    sources += re.findall(
        r"```python.*?\n(.*?)```", TUTORIAL.read_text() + PLUGINS.read_text() + LIBRARY.read_text(), re.DOTALL
    )

    assert len(sources) > 15
    assert [name for source in sources for name in private_uses(source)] == []


def test_each_seam_takes_under_40_lines_and_no_private_name():
    modules = [path.read_text() for path in (ROOT / "tests/packaging/site-plugin").glob("site_*.py")]

    assert [(len(source.splitlines()) < 40, private_uses(source)) for source in modules] == [(True, [])] * 5


@pytest.mark.parametrize(
    "source",
    [
        "from glance_core.fetch.fetcher import Fetcher",
        "from glance_core import runtime",
        "import glance_plugins.stores.file",
        "context._shared",
    ],
)
def test_a_private_name_is_noticed(source):
    assert private_uses(source)
