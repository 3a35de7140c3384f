import json

import jsonschema
import pytest

from glance_core import Caller, Session
from glance_core.errors import Forbidden
from glance_plugins.metadefs import entries, namespaces
from glance_plugins.metadefs.access import NamespaceAccess
from glance_plugins.metadefs.kinds import TAGS
from glance_plugins.metadefs.model import NamespaceEntry
from tests.plugins.metadefs.samples import DISKS, NAMESPACES, WORD, create, disks, names
from tests.support.client import ADMIN, MEMBER, identity


@pytest.fixture
def events(monkeypatch):
    heard = []
    monkeypatch.setattr(Session, "announce", lambda session, name, payload: heard.append((name, payload)))
    return heard


def with_policy(make_api, **rules):
    return make_api({"oslo_policy": {"policy_file": "policy.yaml"}}, files={"policy.yaml": json.dumps(rules)})


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        ("namespaces", NAMESPACES),
        ("namespace", DISKS),
        ("resource_types", f"{DISKS}/resource_types"),
        ("objects", f"{DISKS}/objects"),
        ("object", f"{DISKS}/objects/Limits"),
        ("properties", f"{DISKS}/properties"),
        ("property", f"{DISKS}/properties/queues"),
        ("tags", f"{DISKS}/tags"),
        ("tag", f"{DISKS}/tags/fast"),
    ],
)
def test_answers_fit_the_published_schemas(admin, schema, path):
    create(admin, disks())

    jsonschema.validate(admin.get(path).json, admin.get(f"/v2/schemas/metadefs/{schema}").json)


def test_a_resource_type_prefixes_the_names_of_properties(admin):
    create(admin, disks())

    shown = admin.get(f"{DISKS}?resource_type=OS::Nova::Flavor").json

    assert list(shown["properties"]) == ["hw:queues"]
    assert list(shown["objects"][0]["properties"]) == shown["objects"][0]["required"] == ["hw:iops"]
    assert admin.get(f"{DISKS}/properties/hw:queues?resource_type=OS::Nova::Flavor").json["name"] == "queues"
    assert admin.get(f"{DISKS}/properties/queues?resource_type=OS::Nova::Flavor").status == 404


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        pytest.param({"default": 4}, {"default": "4"}, id="a number's default is text"),
        pytest.param({"default": True}, {"default": "True"}, id="and a boolean's"),
        pytest.param({"default": ["a"]}, {"default": ["a"]}, id="a list is kept"),
        pytest.param({"minimum": 0.5}, {"minimum": 0.5}, id="a fraction is kept"),
        pytest.param({"maximum": 2**64 - 1}, {"maximum": 2**64 - 1}, id="64 bits are kept"),
    ],
)
def test_values_of_a_definition(admin, given, shown):
    create(admin, disks(properties={"p": WORD | given}))

    assert admin.get(f"{DISKS}/properties/p").json == WORD | shown | {"name": "p"}


def test_what_a_client_was_shown_can_be_sent_back(admin):
    create(admin, disks())
    shown = admin.get(DISKS).json
    assert admin.call("PUT", DISKS, shown).status == 403
    writable = {key: value for key, value in shown.items() if key not in ("self", "schema", "created_at", "updated_at")}

    assert admin.call("PUT", DISKS, writable | {"display_name": "New"}).json["display_name"] == "New"
    assert create(admin, writable | {"namespace": "Copy"})["properties"] == shown["properties"]


@pytest.mark.parametrize(
    ("append", "tags", "status", "left"),
    [
        pytest.param("", ["new"], 201, ["new"], id="replaces"),
        pytest.param("True", ["new"], 201, ["new", "fast"], id="appends"),
        pytest.param("", [], 201, ["fast"], id="an empty list changes nothing"),
        pytest.param("ture", ["new"], 400, ["fast"], id="misspelt header"),
        pytest.param("", ["new", "new"], 409, ["fast"], id="a duplicate undoes it all"),
    ],
)
def test_posting_tags(admin, append, tags, status, left):
    create(admin, disks())
    body = {"tags": [{"name": name} for name in tags]}

    assert admin.call("POST", f"{DISKS}/tags", body, {"X-Openstack-Append": append}).status == status
    assert names(admin, f"{DISKS}/tags", "tags") == left


@pytest.mark.parametrize(
    "part",
    [
        *("", "/objects", "/properties", "/tags"),
        *("/objects/Limits", "/properties/queues", "/tags/fast", "/resource_types/OS::Nova::Flavor"),
    ],
)
def test_deleting_needs_an_admin_and_no_protection(admin, part):
    create(admin, disks(protected=True))
    assert admin.call("DELETE", DISKS + part).status == 403
    admin.call("PUT", DISKS, {"namespace": "Disks", "visibility": "public"})
    before = admin.get(DISKS).body

    assert admin.acting_as(MEMBER).call("DELETE", DISKS + part).status == 403
    assert admin.call("DELETE", DISKS + part).status == 204
    assert admin.get(DISKS).body != before


@pytest.mark.parametrize("path", [DISKS, f"{DISKS}/objects/Limits", f"{DISKS}/tags/none", f"{NAMESPACES}?marker=Disks"])
def test_a_private_namespace_looks_absent_to_other_projects(admin, path):
    stranger = admin.acting_as(identity("p2"))
    absent = stranger.get(path)
    create(admin, disks(visibility="private", owner="p1"))

    assert (stranger.get(path).status, stranger.get(path).body) == (404, absent.body)
    assert names(stranger, NAMESPACES, "namespaces") == []
    assert names(admin.acting_as(MEMBER), NAMESPACES, "namespaces") == ["Disks"]


def test_namespaces_that_policy_hides_do_not_cut_a_listing_short(make_api):
    admin = with_policy(make_api, get_metadef_namespace="'public':%(visibility)s").acting_as(ADMIN)
    for name, visibility in zip("abcde", ["public", "private", "private", "public", "public"], strict=True):
        create(admin, {"namespace": name, "visibility": visibility})

    assert names(admin, f"{NAMESPACES}?limit=2&sort_dir=asc", "namespaces") == ["a", "d"]
    assert admin.get(f"{NAMESPACES}/b").status == 404


def test_creating_a_namespace_needs_the_right_to_add_its_entries(make_api):
    member = with_policy(make_api, add_metadef_namespace="@")

    assert member.call("POST", NAMESPACES, disks()).status == 403
    assert create(member, {"namespace": "Disks"})["owner"] == "p1"


def test_a_read_only_caller_changes_nothing(site):
    create(site.admin, disks())
    access = NamespaceAccess(
        site.storage, site.glance.acting_as(Caller(project_id="p0", roles={"admin"}, read_only=True))
    )

    with pytest.raises(Forbidden, match="read-only"):
        namespaces.create(access, {"namespace": "New"})
    with pytest.raises(Forbidden, match="read-only"):
        entries.create(access, TAGS, "Disks", NamespaceEntry("new"))


def test_a_change_is_judged_again_if_the_namespace_changes_hands_meanwhile(make_api, monkeypatch):
    member = with_policy(make_api, add_metadef_tag="project_id:%(project_id)s")
    admin, decide = member.acting_as(ADMIN), Session.decide
    create(admin, disks(owner="p1"))

    def decide_and_hand_over(session, rule, targets):
        if rule == "add_metadef_tag":
            admin.call("PUT", DISKS, disks(owner="p2"))
        return decide(session, rule, targets)

    monkeypatch.setattr(Session, "decide", decide_and_hand_over)

    assert member.call("POST", f"{DISKS}/tags/new").status == 403


def test_committed_changes_are_announced(admin, events):
    admin.call("POST", NAMESPACES, disks(tags=[{"name": "twice"}] * 2))
    create(admin, disks())
    admin.call("PUT", f"{DISKS}/tags/fast", {"name": "quick"})
    admin.call("DELETE", f"{DISKS}/objects")
    admin.call("DELETE", DISKS)

    assert [name.removeprefix("metadef_") for name, _ in events] == [
        *("namespace.create", "resource_type.create", "object.create", "tag.create", "property.create"),
        *("tag.update", "namespace.delete_objects", "namespace.delete"),
    ]
    payloads = json.loads(json.dumps(dict(events)))
    assert payloads["metadef_tag.update"].items() >= {"name": "quick", "name_old": "fast", "deleted": False}.items()
    assert payloads["metadef_object.create"]["properties"][0].items() >= {"name": "iops", "default": "4"}.items()
    assert payloads["metadef_namespace.delete"]["deleted_at"].endswith("Z")


@pytest.mark.parametrize("option", ["limit_param_default", "api_limit_max"])
def test_an_empty_page_size_option_means_its_default(make_api, option):
    admin = make_api({"DEFAULT": {option: ""}}).acting_as(ADMIN)
    create(admin, disks())

    answer = admin.get(NAMESPACES)

    assert answer.status == 200
    assert [each["namespace"] for each in answer.json["namespaces"]] == ["Disks"]
