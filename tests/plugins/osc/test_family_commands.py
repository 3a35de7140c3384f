"""`openstack image family`, against real servers."""

import hashlib
import json
import os

import pytest

from tests.support.origin import reply
from tests.support.processes import free_port
from tests.support.reference import Reference
from tests.support.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def family(openstack, local):
    """A function that runs a command, and returns its JSON or else its one line of error."""

    def run(*arguments, status=0):
        if not status:
            return openstack.json(local.login, "image", "family", *arguments)
        (line,) = openstack.run(local.login, "image", "family", *arguments, status=status).err.splitlines()
        return line

    return run


def publish(api, name):
    return api.uploaded(b"\0" + os.urandom(99), name=name)


def test_a_family_is_tried_made_pruned_and_deleted(local, family):
    name = "Débian 13?#%41"
    oldest, old, new = (publish(local.api, name) for _ in range(3))

    tried = family("set", name, "--keep", "2", "--dry-run")
    assert (tried["current"], tried["would_hide"], tried["would_delete"]) == (new, [old, oldest], [oldest])
    assert family("show", name, status=1) == f"There is no family '{name}'. (HTTP 404)"

    family("set", name, "--promote", "manual", "--public", "--keep-days", "0.5")
    made = family("set", name, "--keep", "2", "--keep-days", "none")
    assert [made[key] for key in ("promote", "visibility", "keep", "keep_days")] == ["manual", "public", 2, None]
    assert family("prune", name, "--dry-run") == [{"ID": oldest, "Result": "would delete", "Reason": None}]
    assert family("prune", name) == [{"ID": oldest, "Result": "deleted", "Reason": None}]
    actions = [each["Action"] for each in family("history", name)]
    assert (len(actions) > 2, actions[-1]) == (True, "create")

    assert "'absent' was not deleted" in family("delete", "absent", name, status=1)
    assert name not in [each["name"] for each in local.api.get("/v2/families?limit=99").json["families"]]
    assert local.api.show(new)["status"] == "active"


def test_a_subscription_is_waited_for_and_tells_why_it_failed(local, family, origin):
    def release(data, listed):
        origin.serve("/trixie/latest/debian-13-genericcloud-amd64.qcow2", data)
        line = f"{hashlib.sha512(listed).hexdigest()}  debian-13-genericcloud-amd64.qcow2\n"
        return origin.serve("/trixie/latest/SHA512SUMS", line.encode()).removesuffix("/trixie/latest/SHA512SUMS")

    mirror = release(b"\0damaged", b"\0first").replace("//", "//user:secret@")
    subscribe = ("set", "debian-13", "--preset", "debian-13", "--mirror", mirror, "--disk-format", "raw", "--wait")
    assert family(*subscribe, status=1).startswith("The check of debian-13 failed: ")

    release(b"\0first", b"\0first")
    assert local.api.holds(family(*subscribe)["current"], b"\0first")

    family("set", "debian-13", "--pause", "--property", "team=a")
    release(b"\0second", b"\0second")
    checked = family("check", "debian-13", "--wait")
    assert local.api.holds(checked["current"], b"\0second")
    assert local.api.show(checked["current"])["team"] == "a"
    assert origin.seen[-1].headers["Authorization"] == "Basic dXNlcjpzZWNyZXQ="
    assert "secret" not in json.dumps(checked)


def test_errors_are_one_line(family):
    assert family("set", "a", "--preset", "<b>debian", status=1).startswith("There is no preset '<b>debian'.")
    assert "hold a slash" in family("show", "a/file", status=1)


def test_every_page_is_listed_and_every_preset(local, family):
    for name in "cab":
        assert local.api.call("PUT", f"/v2/families/{name}?owner=other", {}).status == 201

    assert [each["Name"] for each in family("list", "--project", "other")] == ["a", "b", "c"]
    assert "debian-13" in [each["Name"] for each in family("preset", "list")]


@pytest.mark.parametrize(("kind", "path"), [("none", "/"), ("admin_token", "/"), ("admin_token", "/v2/")])
def test_the_endpoint_may_have_the_version_or_not(openstack, local, kind, path):
    login = {"OS_AUTH_TYPE": kind, "OS_ENDPOINT": local.url + path} | ({} if kind == "none" else {"OS_TOKEN": "t"})

    assert openstack.json(login, "image", "family", "set", "any", "--project", "third")["owner"] == "third"


def test_a_servers_text_cannot_steer_the_terminal(openstack, origin):
    text, escaped = "é\x1b[2J\x9b\u202e\x07", "é\\x1b[2J\\x9b\\u202e\\x07"
    shown = {"name": text, "last_error": f"{text}\r\n", "source": {text: [text]}, "builds": [{"version": text}]}
    origin.serve("/v2/families/shown", json.dumps(shown).encode())
    origin.serve("/v2/families/refused", lambda it: reply(it, json.dumps({"message": f"{text}\n."}).encode(), 409))
    login = {"OS_AUTH_TYPE": "admin_token", "OS_TOKEN": "t", "OS_ENDPOINT": origin.serve("/v2", b"{}")}

    for form in ("table", "value"):
        printed = openstack.run(login, "image", "family", "show", "shown", "-f", form).out
        assert (printed.replace("\n", "").isprintable(), printed.count(escaped)) == (True, 4)
    assert openstack.json(login, "image", "family", "show", "shown")["name"] == text
    assert openstack.run(login, "image", "family", "show", "refused", status=1).err == f"{escaped} . (HTTP 409)\n"


def test_with_keystone_projects_have_names_and_glance_has_no_families(openstack, keystone, alice, tmp_path):
    def serving(kind, region):
        port = free_port()
        config = keystone.glance_config(f"http://127.0.0.1:{port}", region=region, limits=None)
        return kind(tmp_path / region, config, port=port, flavor="keystone")

    keystone.add_endpoint("identity", keystone.url, "WithFamilies")
    admin = keystone.environment() | {"OS_REGION_NAME": "WithFamilies"}
    member = keystone.environment(alice.name, alice.name) | {"OS_REGION_NAME": "WithFamilies"}
    with serving(Server, "WithFamilies"):
        made = openstack.json(admin, "image", "family", "set", "a", "--project", alice.name)
        assert made["owner"] == alice.project_id
        assert openstack.json(member, "image", "family", "show", "a", "--project", alice.project_id)["name"] == "a"
        refusal = openstack.run(admin, "image", "family", "set", "a", "--project", "nobody", status=1)
        assert refusal.err == "No project nobody was found.\n"

    with serving(Reference, "WithGlance"):
        refusal = openstack.run(admin | {"OS_REGION_NAME": "WithGlance"}, "image", "family", "set", "a", status=1)
        assert refusal.err == "This image service has no image families; they need glance-core.\n"
