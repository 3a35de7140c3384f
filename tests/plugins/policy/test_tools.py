import json
import os
import subprocess

import pytest
import yaml

from glance_plugins.policy.defaults import list_rules
from tests.support.config import write_config
from tests.support.programs import need

DEFAULTS = {rule.name: rule.check_str for rule in list_rules()}


@pytest.fixture
def etc(tmp_path):
    return write_config(tmp_path)


def tool(name, *arguments, **environment):
    command = [need(f"oslopolicy-{name}"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


def test_the_sample_shows_every_default_as_a_comment():
    sample = tool("sample-generator", "--namespace", "glance").stdout

    assert yaml.safe_load("\n".join(line[1:] for line in sample.splitlines() if line.startswith('#"'))) == DEFAULTS


def test_the_effective_policy_has_the_overrides_and_feeds_the_checker(etc):
    (etc / "policy.yaml").write_text('"delete_image": "role:janitor"')
    (etc / "policy.d").mkdir()
    (etc / "policy.d/more.yaml").write_text('"copy_image": "role:member"')
    token = {"user": {"id": "u1"}, "project": {"id": "p1"}, "roles": [{"name": "member"}]}
    (etc / "token.json").write_text(json.dumps({"token": token}))

    tool("policy-generator", "--namespace", "glance", "--config-dir", etc, "--output-file", etc / "all.yaml")

    overrides = {"delete_image": "role:janitor", "copy_image": "role:member"}
    assert yaml.safe_load((etc / "all.yaml").read_text()) == DEFAULTS | overrides
    for rule, verdict in {"modify_image": "passed", "delete_image": "failed"}.items():
        checked = tool("checker", "--policy", etc / "all.yaml", "--access", etc / "token.json", "--rule", rule)
        assert checked.stdout == f"{verdict}: {rule}\n"


def test_redundant_rules_are_listed_from_the_config_that_the_service_would_find(etc):
    (etc / "policy.yaml").write_text(json.dumps({"copy_image": DEFAULTS["copy_image"], "delete_image": "!"}))

    listed = tool("list-redundant", "--namespace", "glance", OS_GLANCE_CONFIG_DIR=str(etc))

    assert yaml.safe_load(listed.stdout) == {"copy_image": DEFAULTS["copy_image"]}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        pytest.param('"delete_image": "role:janitor"', "", id="valid"),
        pytest.param('"delete_imag": "role:janitor"', "Unknown rule", id="misspelt name"),
        pytest.param('"delete_image": "role:a or ("', "is not in the policy language", id="broken check"),
        pytest.param('"delete_image": !', "in quotes", id="what the service refuses"),
    ],
)
def test_the_validator(etc, text, complaint):
    (etc / "policy.yaml").write_text(text)

    done = tool("validator", "--namespace", "glance", "--config-file", etc / "glance-api.conf")

    assert done.returncode == bool(complaint)
    assert complaint in done.stdout + done.stderr
