"""The public API is as its snapshot says, and the comparison tells a break from an addition."""

import argparse
import sys
import types

import pytest
from oslo_config import cfg

from tests.public_api import SNAPSHOT, as_text, parsed
from tests.public_api.breaks import breaks
from tests.public_api.names import Names
from tests.public_api.surface import chapters, command_facts, option_fact


@pytest.fixture(scope="module")
def present():
    return as_text(chapters())


def test_nothing_that_users_rely_on_is_broken(present):
    assert breaks(parsed(SNAPSHOT.read_text()), parsed(present)) == []


def test_additions_are_recorded(present):
    assert parsed(present) == parsed(SNAPSHOT.read_text()), "run: python -m tests.public_api"


@pytest.mark.parametrize(
    "subject",
    [
        "group glance_core.stores",
        "plugin glance_core.stores file",
        "option [DEFAULT] image_size_cap",
        "command glance-manage db sync",
        "command glance-api --port",
        "route /v2/images/{image_id} GET",
        "rule get_image",
        "fixture glance_service",
        "reached.Images.upload",
        "glance_k8s.operator.StoreNeeds.mounts",
    ],
)
def test_each_part_of_the_surface_is_watched(present, subject):
    without = {name: fact for name, fact in parsed(present).items() if name != subject}

    assert f"{subject} is gone" in breaks(parsed(SNAPSHOT.read_text()), without)


MODULE = """
import enum, pytest
from dataclasses import dataclass
from typing import Protocol
__all__ = ["Contract", "Error", "HookSpecs", "Port", "Record", "Status", "fetch"]
class Base(Exception): pass
class Error(Base): pass
class Status(enum.Enum):
    ACTIVE = "active"
@dataclass
class Record:
    id: str
    size: int = 0
class Port(Protocol):
    def read(self, count: int, /) -> bytes: ...
class HookSpecs(Protocol):
    def check(self, image: str) -> None: ...
class Result:
    def __init__(self, parts): self.host = parts
    def close(self) -> None: ...
def fetch(url: str, mode: str | int, *, retries: int = 3) -> Result: ...
class Contract:
    @pytest.fixture
    def caller(self): ...
    def test_it(self, store, caller): ...
"""
BREAKS = {
    "name no longer exported": (', "fetch"', ""),
    "argument renamed": ("url:", "uri:"),
    "argument removed": (", *, retries: int = 3", ""),
    "arguments swapped": ("url: str, mode: str | int", "mode: str | int, url: str"),
    "argument by keyword only": ("url: str, mode: str | int, *", "url: str, *, mode: str | int"),
    "argument by position only": ("url: str,", "url: str, /,"),
    "new required argument": ("*, retries", "*, why: str, retries"),
    "default changed": ("= 3", "= 4"),
    "default removed": (" = 3", ""),
    "type narrowed": ("str | int", "str"),
    "result widened": ("-> Result", "-> Result | None"),
    "method of a result renamed": ("def close", "def end"),
    "attribute of a result renamed": ("self.host", "self.name"),
    "error moved": ("Error(Base)", "Error(Exception)"),
    "enum value changed": ('"active"', '"ACTIVE"'),
    "field removed": ("    size: int = 0\n", ""),
    "field retyped": ("id: str", "id: int"),
    "new required field": ("    size: int = 0", "    size: int = 0\n    _: KW_ONLY\n    owner: str"),
    "field put between": ("    size: int = 0", "    name: str = ''\n    size: int = 0"),
    "fields by keyword only": ("@dataclass\n", "@dataclass(kw_only=True)\n"),
    "new member of a port": ("-> bytes: ...", "-> bytes: ...\n    def seek(self) -> None: ..."),
    "new optional argument of a port": ("count: int, /", "count: int, /, fast: bool = False"),
    "argument of a hook renamed": ("image: str", "record: str"),
    "new required fixture": ("store, caller", "store, caller, backend"),
    "fixture no longer optional": ("def caller", "def _caller"),
}
ADDITIONS = {
    "new name": ('"fetch"]', '"fetch", "Base"]'),
    "new optional argument": ("retries: int = 3", "retries: int = 3, why: str = ''"),
    "argument made optional": ("str | int,", "str | int = 0,"),
    "type widened": ("url: str", "url: str | bytes"),
    "new optional field": ("    size: int = 0", "    size: int = 0\n    name: str = ''"),
    "new enum member": ('"active"', '"active"\n    GONE = "gone"'),
    "error moved below a new one": ("class Error(Base)", "class Middle(Base): pass\nclass Error(Middle)"),
    "new hook": ("str) -> None: ...", "str) -> None: ...\n    def other(self) -> None: ..."),
    "new argument of a hook": ("image: str", "image: str, size: int"),
    "constructor of a result changed": ("self, parts)", "self, parts, more)"),
    "new test": ("caller): ...", "caller): ...\n    def test_more(self, store): ..."),
}


@pytest.fixture
def breaks_by(tmp_path, monkeypatch):
    def facts(source, path):
        path.write_text(source := f"from dataclasses import KW_ONLY\n{source}")
        monkeypatch.setitem(sys.modules, "glance_core.sample", module := types.ModuleType("glance_core.sample"))
        module.__file__ = str(path)
        exec(compile(source, path, "exec"), vars(module))
        return parsed(as_text(Names([module]).chapters))

    def breaks_by(old, new):
        assert old in MODULE
        return breaks(facts(MODULE, tmp_path / "old.py"), facts(MODULE.replace(old, new, 1), tmp_path / "new.py"))

    return breaks_by


@pytest.mark.parametrize(("old", "new"), BREAKS.values(), ids=BREAKS)
def test_a_break_in_the_code_is_found(breaks_by, old, new):
    assert breaks_by(old, new)


@pytest.mark.parametrize(("old", "new"), ADDITIONS.values(), ids=ADDITIONS)
def test_an_addition_is_no_break(breaks_by, old, new):
    assert breaks_by(old, new) == []


MODE = cfg.StrOpt("mode", default="a", choices=["a", "b"])


@pytest.mark.parametrize(
    ("now", "is_break"),
    [
        pytest.param([cfg.StrOpt("kind", default="a", choices=["a", "b"])], True, id="renamed"),
        pytest.param([cfg.StrOpt("mode", default="b", choices=["a", "b"])], True, id="default changed"),
        pytest.param([cfg.StrOpt("mode", default="a", choices=["a"])], True, id="choice removed"),
        pytest.param([cfg.ListOpt("mode", default="a")], True, id="retyped"),
        pytest.param([MODE, cfg.StrOpt("key", required=True)], True, id="new and required"),
        pytest.param([MODE, cfg.StrOpt("key")], False, id="new"),
        pytest.param([cfg.StrOpt("mode", default="a", choices=["a", "b", "c"], help="?")], False, id="new choice"),
    ],
)
def test_changes_of_options(now, is_break):
    assert bool(breaks(*(dict(option_fact("own", each) for each in opts) for opts in ([MODE], now)))) is is_break


@pytest.mark.parametrize(
    ("now", "is_break"),
    [
        pytest.param({"--shop": {}}, True, id="renamed"),
        pytest.param({"--store": {"action": "store_true"}}, True, id="takes no value"),
        pytest.param({"--store": {"required": True}}, True, id="required"),
        pytest.param({"--store": {"choices": ["a"]}}, True, id="fewer values"),
        pytest.param({"--store": {}, "target": {}}, True, id="new operand"),
        pytest.param({"--store": {}, "--json": {}}, False, id="new flag"),
    ],
)
def test_changes_of_commands(now, is_break):
    def facts(arguments):
        parser = argparse.ArgumentParser()
        for name, options in arguments.items():
            parser.add_argument(name, **options)
        return dict(command_facts("command check", parser))

    assert bool(breaks(facts({"--store": {}}), facts(now))) is is_break
