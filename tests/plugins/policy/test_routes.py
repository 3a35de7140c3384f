"""Every route obeys its rule, and tells nobody of an image that they may not get."""

import itertools
import json
import uuid

import pytest

from glance_plugins.wsgi import make_app
from tests.support.client import ADMIN, MEMBER, OCTETS, PATCH, Client, identity
from tests.support.config import open_glance

IMAGE_ROUTES = [
    ("get_image", "GET", "", None),
    ("modify_image", "PATCH", "", [{"op": "add", "path": "/a", "value": "b"}]),
    ("publicize_image", "PATCH", "", [{"op": "replace", "path": "/visibility", "value": "public"}]),
    ("communitize_image", "PATCH", "", [{"op": "replace", "path": "/visibility", "value": "community"}]),
    ("delete_image", "DELETE", "", None),
    ("download_image", "GET", "/file", None),
    ("download_from_store", "GET", "/file?prefer=store1", None),
    ("upload_image", "PUT", "/file", b"data"),
    ("modify_image", "PUT", "/tags/new", None),
    ("modify_image", "DELETE", "/tags/old", None),
    ("deactivate", "POST", "/actions/deactivate", None),
    ("reactivate", "POST", "/actions/reactivate", None),
    ("get_members", "GET", "/members", None),
    ("add_member", "POST", "/members", {"member": "p3"}),
    ("get_member", "GET", "/members/p2", None),
    ("modify_member", "PUT", "/members/p2", {"status": "accepted"}),
    ("delete_member", "DELETE", "/members/p2", None),
    ("get_image", "GET", "/tasks", None),
]
each_image_route = pytest.mark.parametrize(
    ("rule", "method", "path", "body"), IMAGE_ROUTES, ids=[" ".join(row[:3]) for row in IMAGE_ROUTES]
)


@pytest.fixture(scope="module")
def glance(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("routes"), files={"policy.yaml": ""}) as service:
        yield service


@pytest.fixture(scope="module")
def api(glance):
    return Client(make_app(glance))


@pytest.fixture
def override(glance):
    sizes = itertools.count(200)  # so that the change shows however coarse the file's times are

    def write(**rules):
        with open(glance.context.find_file("policy.yaml"), "w") as file:
            file.write(json.dumps(rules).ljust(next(sizes)))

    yield write
    write()


def shared_image(api, rule):
    image = api.create(tags=["old"]) if rule == "upload_image" else api.uploaded(b"data", tags=["old"])
    api.call("POST", f"/v2/images/{image}/members", {"member": "p2"})
    return image


def send(client, image, method, path, body):
    headers = PATCH if method == "PATCH" else OCTETS if isinstance(body, bytes) else None
    return client.call(method, f"/v2/images/{image}{path}", body, headers)


@each_image_route
def test_an_image_route_obeys_its_rule(api, override, rule, method, path, body):
    request = (api.acting_as(ADMIN), shared_image(api, rule), method, path, body)

    override(**{rule: "!"})
    assert send(*request).status == (404 if rule in ("get_image", "get_member") else 403)
    override(**dict.fromkeys([rule, "get_image", "modify_image", "download_image"], "!"))
    assert send(*request).status == 404
    override()
    assert send(*request).status in (200, 204)


@each_image_route
def test_a_hidden_image_answers_as_an_absent_one(api, rule, method, path, body):
    image, absent = shared_image(api, rule), str(uuid.uuid4())
    system_admin = ADMIN | {"X-Project-Id": "", "OpenStack-System-Scope": "all"}

    for headers in (identity("p9"), identity("p1", "guest"), system_admin):
        hidden, missing = (send(api.acting_as(headers), each, method, path, body) for each in (image, absent))
        assert (hidden.status, hidden.text.replace(image, absent)) == (404, missing.text)


@pytest.mark.parametrize(
    ("rule", "method", "path", "body", "allowed"),
    [
        ("get_images", "GET", "/v2/images", None, 200),
        ("add_image", "POST", "/v2/images", {}, 201),
        ("publicize_image", "POST", "/v2/images", {"visibility": "public"}, 201),
        ("communitize_image", "POST", "/v2/images", {"visibility": "community"}, 201),
        ("tasks_api_access", "GET", "/v2/tasks", None, 200),
        ("tasks_api_access", "GET", "/v2/tasks/absent", None, 404),
        ("tasks_api_access", "DELETE", "/v2/tasks/absent", None, 405),
        ("stores_info_detail", "GET", "/v2/info/stores/detail", None, 200),
    ],
)
def test_another_route_obeys_its_rule(api, override, rule, method, path, body, allowed):
    override(**{rule: "!"})
    assert api.call(method, path, body, ADMIN).status == 403
    override(**{rule: "@"})
    assert api.call(method, path, body, MEMBER).status == allowed


def test_a_rule_can_read_a_property(api, override):
    free, paid = api.uploaded(b"data"), api.uploaded(b"data", licence="paid")

    override(download_image="not 'paid':%(licence)s")

    assert (api.download(free).status, api.download(paid).status) == (200, 403)


def test_a_property_cannot_pose_as_a_key_of_the_target(api):
    image = api.create(visibility="community", project_id="p9", member_id="p9")

    assert api.call("DELETE", f"/v2/images/{image}", None, identity("p9")).status == 403


def test_the_loosest_policy_lets_nobody_change_anothers_image(api, override):
    image = api.create(visibility="community")

    override(delete_image="@", modify_image="@")

    assert api.call("DELETE", f"/v2/images/{image}", None, identity("p9")).status == 403
    assert api.call("PUT", f"/v2/images/{image}/tags/a", None, identity("p9")).status == 403


def test_paging_passes_over_what_policy_hides(api, override):
    ids = [api.create(name=str(number), tags=["paged"], draft=draft) for number, draft in enumerate("nyyyyyn")]

    override(get_image="not 'y':%(draft)s")

    assert api.listed("tag=paged&sort=name:asc&limit=2") == [ids[0], ids[-1]]
    assert api.get("/v2/images?tag=paged&sort=name:asc&limit=2").json["next"].endswith(ids[0])
