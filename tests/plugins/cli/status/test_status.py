import json
import re
import sys

import pytest

from glance_core.runtime.review.harmless import WITHOUT_EFFECT
from glance_plugins.cli.status import main as status
from tests.plugins.sql.upgrade.test_sync import make_as_glance
from tests.support.config import sync, write_config
from tests.support.databases import run_sql
from tests.support.processes import free_port
from tests.support.programs import ROOT

PASTE = """
[composite:glance-api-keystone]
paste.composite_factory = glance.api:root_app_factory
/: api

[composite:api]
paste.composite_factory = glance.api:pipeline_factory
default = unused rootapp
keystone = {filters} rootapp

[app:rootapp]
paste.app_factory = glance.api.v2.router:API.factory

[filter:authtoken]
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
delay_auth_decision = True
{settings}

[filter:audit]
paste.filter_factory = keystonemiddleware.audit:filter_factory

[filter:cache]
paste.filter_factory = glance.api.middleware.cache:CacheFilter.factory

[filter:open]
paste.filter_factory = glance.api.middleware.context:UnauthenticatedContextMiddleware.factory
"""


def paste(filters="authtoken", settings=""):
    return {"glance-api-paste.ini": PASTE.format(filters=filters, settings=settings)}


@pytest.fixture
def check(tmp_path, capsys):
    """A function that checks a deployment of Glance, and returns the exit status and all the details."""
    url = f"sqlite:///{tmp_path}/glance.sqlite"
    make_as_glance(url)

    def run(config=None, files=None, flavor="keystone"):
        etc = write_config(tmp_path, config, flavor=flavor)
        for name, text in (files or {}).items():
            (etc / name).write_text(text)
        code = status.main(["--config-dir", str(etc), "upgrade", "check", "--json"])
        checks = json.loads(capsys.readouterr().out)["checks"]
        assert code == max(each["result"] for each in checks)
        return code, "\n".join(each["details"] or "" for each in checks)

    run.url = url
    return run


def test_a_plain_deployment_is_safe_and_is_not_changed(check, tmp_path):
    login = {"auth_type": "password", "auth_url": "https://id.example.org", "username": "glance", "password": "x"}
    config = {"keystone_authtoken": login, "DEFAULT": {"debug": "true", "log_file": tmp_path / "api.log"}}
    policy = {"policy.yaml": '"get_image": "rule:staff"\n"staff": "role:staff"'}
    before = (tmp_path / "glance.sqlite").read_bytes()

    code, details = check(config, paste("authtoken audit") | policy)

    assert (code, details.strip()) == (0, "The database is at 2024_1_contract01. Next, run: glance-manage db expand")
    assert [each.read_bytes() for each in tmp_path.glob("glance.sqlite*")] == [before]
    assert not (tmp_path / "store1").exists()
    assert not (tmp_path / "api.log").exists()


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [
        ({"config": {"DEFAULT": {"enabled_backends": "store1:file,old:sheepdog"}}}, 2, "old has the type sheepdog"),
        ({"config": {"DEFAULT": {"image_size_capp": 1}}}, 1, "nothing reads it. Did you mean image_size_cap?"),
        ({"config": {"store1": {"filesystem_store_timeout": 1}}}, 1, "[store1] filesystem_store_timeout has no"),
        ({"config": {"store4": {"filesystem_store_datadir": "/x"}}}, 1, "[store4] is ignored, with filesystem"),
        ({"config": {"database": {"conection": "sqlite://s3cret"}}}, 1, "Did you mean connection?"),
        ({"config": {"DEFAULT": {"image_size_cap": "big"}}}, 2, "[DEFAULT] image_size_cap"),
        ({"config": {"database": {"connection": "oracle://s3cret"}}}, 2, "must be a sqlite, mysql or postgresql"),
        ({"flavor": None}, 2, "open to all"),
        ({"flavor": "keystone,badge"}, 2, "'badge', which is none of"),
        ({"flavor": "local"}, 2, "no config may name it"),
        ({"flavor": "keystone,trusted-auth"}, 2, "trusted-auth cannot be combined"),
        ({"flavor": "keystone+audit"}, 2, "not 'keystone+audit'"),
        ({"files": paste("open")}, 2, "open to all"),
        ({"files": paste("")}, 2, "does not check tokens with Keystone"),
        ({"files": paste("authtoken x", "[filter:x]\nuse = egg:ours\n  key = s3cret")}, 2, "x (egg:ours) will not"),
        ({"files": paste("authtoken x", "[application:x]\nuse = egg:ours")}, 2, "x (egg:ours) will not"),
        ({"files": paste("authtoken cache")}, 1, "unless the flavor"),
        ({"files": paste(settings="password = s3cret")}, 2, "sets password of authtoken"),
        ({"files": paste(settings="s3cret")}, 2, "glance-api-paste.ini: line 17 is not"),
        (
            {"files": {"policy.yaml": "get_imge: role:a"}},
            1,
            "names no rule, and has no effect. Did you mean get_image?",
        ),
        ({"files": {"policy.yaml": "get_image: (rule:staff)"}}, 1, "rule:staff, which is not defined"),
        ({"files": {"policy.yaml": "get_image: role:a and"}}, 2, "not in the policy language"),
        ({"files": {"policy.json": '{"get_image": "role:a"}'}}, 1, "policy.json would not be read"),
        ({"files": {"policy.d": ""}}, 2, "policy.d cannot be read, so its rules would not apply"),
        ({"config": {"oslo_policy": {"policy_file": "ours.yaml"}}}, 2, "ours.yaml, which is not there"),
    ],
)
def test_what_a_switch_would_lose_is_named(check, given, code, words):
    found, details = check(**given)

    assert words in details
    assert found == code
    assert "s3cret" not in details


def test_a_sqlite_file_that_is_missing_or_damaged_is_named_and_left_so(check, tmp_path):
    file = tmp_path / "other.sqlite"
    config = {"database": {"connection": f"sqlite:///{file}"}}

    code, details = check(config)
    assert (code, f"no database at {file}" in details, file.exists()) == (1, True, False)

    file.write_text("words " * 100)
    code, details = check(config)
    assert (code, details.strip()) == (2, f"The database {file} cannot be read: file is not a database")


@pytest.mark.parametrize("scheme", ["mysql+pymysql", "postgresql+psycopg2"])
def test_an_absent_database_server_is_a_failure_at_once(check, scheme):
    url = f"{scheme}://glance:s3cret@127.0.0.1:{free_port()}/glance"

    code, details = check({"database": {"connection": url, "max_retries": -1}})

    assert (code, "Connection refused" in details, "s3cret" in details) == (2, True, False)


def test_a_bridged_store_needs_its_client_library(check, monkeypatch):
    monkeypatch.setitem(sys.modules, "rados", None)

    code, details = check({"DEFAULT": {"enabled_backends": "store1:file,ceph:rbd"}})

    assert code == 2
    assert "the rbd driver of glance_store, but this environment lacks the modules rados" in details


def test_a_rule_that_a_property_protection_names_is_in_use(check):
    config = {"DEFAULT": {"property_protection_file": "rules.ini", "property_protection_rule_format": "policies"}}

    assert check(config, {"rules.ini": "[.*]\nread = staff\n", "policy.yaml": "staff: role:staff"})[0] == 0


def test_an_older_glance_must_first_upgrade_itself(check):
    run_sql(check.url, "UPDATE alembic_version SET version_num = '2023_1_contract01'")

    code, details = check()

    assert (code, "at Glance revision 2023_1_contract01" in details) == (2, True)


def test_the_table_is_that_of_oslo_upgradecheck(tmp_path, capsys):
    etc = write_config(tmp_path, {"DEFAULT": {"one": 1, "two": 2}})
    sync(etc)

    assert status.main(["--config-dir", str(etc), "upgrade", "check"]) == 1

    table = capsys.readouterr().out
    assert re.search(
        r"Check: Options +\|\n\| Result: Warning.*\n.*\n\| - \[DEFAULT\] one .*\n\| - \[DEFAULT\] two", table
    )


def test_a_config_that_cannot_be_read_is_no_verdict(tmp_path, capsys):
    assert status.main(["--config-file", str(tmp_path / "absent"), "upgrade", "check"]) == 255
    assert "absent: cannot be read" in capsys.readouterr().err


def test_the_manual_lists_each_option_without_effect():
    page = (ROOT / "docs/compatibility.md").read_text()

    assert [name for names in WITHOUT_EFFECT.values() for name in names if f"`{name}`" not in page] == []


def test_an_option_is_not_called_ignored_beside_a_plugin_that_lists_none(install, tmp_path, capsys):
    install("factory = lambda context: None", "[glance_core.hooks]\nsample = sample_plugin:factory")
    sync(etc := write_config(tmp_path, {"sample": {"key": 1}}))

    status.main(["--config-dir", str(etc), "upgrade", "check", "--json"])

    assert "unless it is read by a plugin that lists no options (sample-plugin)" in capsys.readouterr().out


def test_the_journal_needs_its_bindings(check, monkeypatch):
    monkeypatch.setattr("glance_plugins.cli.common.start_logging", lambda *_: None)  # it replaces pytest's handlers
    monkeypatch.setitem(sys.modules, "systemd.journal", None)

    code, details = check({"DEFAULT": {"use_journal": True}}, paste())

    assert (code, "Install systemd-python" in details) == (2, True)
    assert check({"DEFAULT": {"use_journal": True, "log_config_append": "logging.ini"}}, paste())[0] == 0
