"""Default rules that plugins bring."""

import json
import logging
import os

import pytest

from glance_core import Caller
from glance_core.errors import ConfigError
from glance_core.ports import Rule
from glance_plugins.cli.status import main as status
from glance_plugins.policy import language
from tests.plugins.policy.test_tools import tool
from tests.support.config import write_config

MEMBER, ADMIN = Caller(project_id="p1", roles={"member"}), Caller(project_id="p1", roles={"admin"})
PIN = Rule("pin", "rule:context_is_admin", "Pin an image.")
PLUGIN = """
from glance_core.ports import Rule
def rules(context):
    return [Rule("pin", "role:pinner", "Pin an image.")]
"""
ENTRY_POINT = "[glance_core.policy_rules]\npins = sample_plugin:rules"


def may(glance, caller, action="pin"):
    return glance.acting_as(caller).decide(action, [{}])[0]


def test_a_default_holds_until_the_operator_overrides_it(make_glance_service, tmp_path):
    (tmp_path / "policy.yaml").touch()
    config = {"oslo_policy": {"policy_file": tmp_path / "policy.yaml"}}
    glance = make_glance_service(config, policy_rules={"pins": lambda context: [PIN]})
    assert (may(glance, ADMIN), may(glance, MEMBER)) == (True, False)

    (tmp_path / "policy.yaml").write_text('"pin": "role:member"')

    assert (may(glance, ADMIN), may(glance, MEMBER)) == (False, True)


@pytest.mark.parametrize(("scope", "allowed"), [("project", False), ("any", True)])
def test_the_scope_says_whether_a_system_token_may_pass(make_glance_service, scope, allowed):
    glance = make_glance_service(policy_rules={"pins": lambda context: [Rule("pin", "", "Pin.", scope=scope)]})

    assert may(glance, Caller(project_id=None, system_scope="all", roles={"admin"})) is allowed


def test_the_rules_of_a_feature_stay_when_it_is_turned_off(make_glance_service):
    glance = make_glance_service({"plugins": {"disabled_hooks": "cache", "disabled_routes": "cache,metadefs"}})

    assert [may(glance, ADMIN, each) for each in ("cache_list", "add_metadef_tag")] == [True, True]


FAULTS = {
    "does not parse": (lambda: [Rule("r", "role:a or (", "")], "rule r of plugin mine .* not in the policy language"),
    "bare word": (lambda: [Rule("r", "admin", "")], "not in the policy language"),
    "bad former check": (lambda: [Rule("r", "@", "", former_check="x")], "not in the policy language"),
    "undefined": (lambda: [Rule("r", "not rule:nope", "")], "plugin mine .* refers to rule:nope, which is not defined"),
    "circle": (lambda: [Rule("r", "rule:s", ""), Rule("s", "rule:r", "")], "refers to itself: r -> s -> r"),
    "name of the core's": (lambda: [Rule("get_image", "@", "")], "get_image is defined by the core, and .* mine"),
    "name of a plugin's": (lambda: [Rule("cache_list", "@", "")], "by plugin cache .* again by plugin mine"),
    "no list": (lambda: PIN, "plugin mine .* must return a list of"),
    "no rules": (lambda: {"pin": "@"}, "plugin mine .* must return a list of"),
    "no check": (lambda: [Rule("r", None, "")], "must be strings"),
    "bad name": (lambda: (Rule(name, "@", "") for name in ["a b"]), "plugin mine .* name must be letters"),
    "bad scope": (lambda: [Rule("r", "@", "", scope="system")], "scope must be"),
}


@pytest.mark.parametrize(("rules", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_rule_stops_start_up(make_glance_service, rules, cause):
    with pytest.raises(ConfigError, match=cause):
        make_glance_service(policy_rules={"mine": lambda context: rules()})


@pytest.mark.parametrize(
    ("check", "parses"),
    [
        *((each, True) for each in ("", "!", "((!))", "not ! or role:a!", "(! and @)", [], [["!", "role:a"], "@"])),
        *((each, False) for each in (" ", "!!", "! or", "oops! or @", "role:a or b", "not", '"a"', [["role:a", "b"]])),
    ],
)
def test_a_malformed_check_is_found_whatever_is_logged(caplog, check, parses):
    caplog.set_level(logging.CRITICAL, "oslo_policy")

    assert language.parses(check) is parses


def test_the_upgrade_check_knows_a_plugins_rule(install, tmp_path, capsys):
    install(PLUGIN, ENTRY_POINT)
    (write_config(tmp_path) / "policy.yaml").write_text('{"pin": "@", "pinn": "@"}')

    status.main(["--config-dir", str(tmp_path / "etc"), "upgrade", "check", "--json"])

    details = {each["check"]: each["details"] for each in json.loads(capsys.readouterr().out)["checks"]}
    assert details["Policy overrides"] == "The override 'pinn' names no rule, and has no effect. Did you mean pin?"


@pytest.mark.slow
def test_the_oslo_tools_know_a_plugins_rule(install, tmp_path):
    install(PLUGIN, ENTRY_POINT)
    site = os.path.dirname(__import__("sample_plugin").__file__)
    path = os.pathsep.join([site, os.environ.get("PYTHONPATH", "")])
    etc = write_config(tmp_path)
    (etc / "policy.yaml").write_text('"pin": "role:pinner"')

    def run(name, *more):
        return tool(name, "--namespace", "glance", *more, PYTHONPATH=path, XDG_CACHE_HOME=str(tmp_path))

    assert '#"pin": "role:pinner"' in run("sample-generator").stdout
    assert '"pin": "role:pinner"' in run("list-redundant", "--config-dir", etc).stdout
    assert run("validator", "--config-dir", etc).returncode == 0
    (etc / "policy.yaml").unlink()
    assert '"pin": "role:pinner"' in run("policy-generator", "--config-dir", etc).stdout
