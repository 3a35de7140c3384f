"""Image records over HTTP."""

import json
import re
import uuid
from urllib.parse import quote

import pytest

from glance_plugins.wsgi.http.bodies import MAX_JSON_BYTES, MAX_JSON_DEPTH

DRAFT_4 = {"Content-Type": "application/openstack-images-v2.0-json-patch"}


def test_a_new_image(api):
    image = str(uuid.uuid4())

    answer = api.call("POST", "/v2/images", {"id": image, "tags": ["b", "a"], "properties": "plain"})

    nulls = [
        "name",
        "disk_format",
        "container_format",
        "size",
        "virtual_size",
        "checksum",
        "os_hash_algo",
        "os_hash_value",
    ]
    assert (answer.status, answer.headers["Location"]) == (201, f"http://localhost/v2/images/{image}")
    assert answer.headers["OpenStack-image-store-ids"] == "store1,store2,store3"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", answer.json["created_at"])
    assert api.show(image) == answer.json
    assert answer.json == {
        **dict.fromkeys(nulls),
        **dict.fromkeys(["created_at", "updated_at"], answer.json["created_at"]),
        "id": image,
        "status": "queued",
        "owner": api.headers["X-Project-Id"],
        "visibility": "shared",
        "protected": False,
        "os_hidden": False,
        "min_disk": 0,
        "min_ram": 0,
        "tags": ["a", "b"],
        "self": f"/v2/images/{image}",
        "file": f"/v2/images/{image}/file",
        "schema": "/v2/schemas/image",
        "properties": "plain",
    }
    assert api.call("POST", "/v2/images", {"id": image}).status == 409


CREATIONS = {
    "byte-order mark": (b"\xef\xbb\xbf{}", 201),
    "no body": (b"", 400),
    "not JSON": (b"{", 400),
    "not UTF-8": (b'{"name": "\xe9"}', 400),
    "not an object": (b"null", 400),
    "not a number": (b'{"min_ram": NaN}', 400),
    "huge number": (b'{"min_ram": 1%b}' % (b"0" * 400), 400),
    "null id": ({"id": None}, 400),
    "id that is no UUID": ({"id": "../one"}, 400),
    "number as a property": ({"cores": 2}, 400),
    "null tags": ({"tags": None}, 400),
    "read-only field": ({"status": "active"}, 403),
    "link": ({"self": "x"}, 403),
    "reserved prefix": ({"os_glance_x": "1"}, 403),
    "too many tags": ({"tags": [str(number) for number in range(129)]}, 413),
    "at the size limit": (b"{}".ljust(MAX_JSON_BYTES), 201),
    "over the size limit": (b"{}".ljust(MAX_JSON_BYTES + 1), 413),
    "nested past any stack": (b"[" * 100_000, 400),
}


@pytest.mark.parametrize(("body", "status"), CREATIONS.values(), ids=CREATIONS)
def test_creation(api, body, status):
    assert api.call("POST", "/v2/images", body).status == status
    assert len(api.listed()) == (status == 201)


@pytest.mark.parametrize(("depth", "status"), [(MAX_JSON_DEPTH, 200), (MAX_JSON_DEPTH + 1, 400)])
def test_nesting_limit(api, depth, status):
    body = {"member": "p2", "ignored": json.loads("[" * (depth - 1) + "]" * (depth - 1))}

    assert api.call("POST", f"/v2/images/{api.create()}/members", body).status == status


PATCHES = {
    # op, path, value; then what changes, or the status
    "add": ("add", "/new", "2", {"new": "2"}),
    "replace": ("replace", "/old", "2", {"old": "2"}),
    "remove": ("remove", "/old", None, {"old": None}),
    "field": ("replace", "/min_ram", 512, {"min_ram": 512}),
    "tags": ("replace", "/tags", ["b", "a"], {"tags": ["a", "b"]}),
    "escapes": ("add", "/a~1b~01", "2", {"a/b~1": "2"}),
    "replace the absent": ("replace", "/new", "2", 409),
    "remove the absent": ("remove", "/new", None, 409),
    "remove a field": ("remove", "/name", None, 403),
    "read-only": ("replace", "/size", 1, 403),
    "id": ("replace", "/id", str(uuid.UUID(int=1)), 403),
    "wrong type": ("replace", "/min_ram", "512", 400),
    "no value": ("add", "/new", None, 400),
    "unknown op": ("move", "/old", "2", 400),
    "no slash": ("add", "new", "2", 400),
    "root": ("add", "/", "2", 400),
    "below a field": ("add", "/tags/-", "a", 400),
    "bad escape": ("add", "/a~2", "2", 400),
}


@pytest.mark.parametrize("dialect", ["v2.0", "v2.1"])
@pytest.mark.parametrize(("op", "path", "value", "outcome"), PATCHES.values(), ids=PATCHES)
def test_patch(api, dialect, op, path, value, outcome):
    before = api.show(image := api.create(old="1"))
    change = ({op: path} if dialect == "v2.0" else {"op": op, "path": path}) | ({"value": value} if value else {})
    media_type = f"application/openstack-images-{dialect}-json-patch; charset=utf-8"

    answer = api.call("PATCH", f"/v2/images/{image}", [change], {"Content-Type": media_type})

    after = api.show(image)
    changed = {name: after.get(name) for name in {*before, *after} if before.get(name) != after.get(name)}
    if isinstance(outcome, int):
        assert (answer.status, changed) == (outcome, {})
    else:
        changed.pop("updated_at", None)
        assert (answer.json, changed) == (after, outcome)


def test_add_overwrites_in_the_newer_dialect_only(api):
    image = api.create(old="1")

    assert api.call("PATCH", f"/v2/images/{image}", [{"add": "/old", "value": "2"}], DRAFT_4).status == 409
    assert api.patch(image, {"op": "add", "path": "/old", "value": "2"}).json["old"] == "2"


def test_patch_names_its_media_types(api):
    answer = api.call("PATCH", f"/v2/images/{api.create()}", [])

    assert answer.status == 415
    assert DRAFT_4["Content-Type"] in answer.headers["Accept-Patch"]


@pytest.mark.parametrize("tag", ["lts", "a b", "é☃", "team/web", "100%", "a?b#c", "t" * 255], ids=lambda tag: tag[:9])
def test_a_tag_comes_and_goes(api, tag):
    image = api.create(tags=["other"])
    path = f"/v2/images/{image}/tags/{quote(tag, safe='')}"

    assert [api.call("PUT", path).status for _ in range(2)] == [204, 204]
    assert set(api.show(image)["tags"]) == {"other", tag}
    assert api.listed(f"tag={quote(tag)}") == [image]
    assert [api.call("DELETE", path).status for _ in range(2)] == [204, 404]
    assert api.show(image)["tags"] == ["other"]


def test_deletion(api):
    path = f"/v2/images/{(image := api.uploaded(b'data', protected=True))}"
    assert api.call("DELETE", path).status == 403
    api.patch(image, {"op": "replace", "path": "/protected", "value": False})

    assert [api.call("DELETE", path).status for _ in range(2)] == [204, 404]
    assert (api.get(path).status, api.download(image).status, api.listed()) == (404, 404, [])


@pytest.mark.parametrize(
    ("value", "status"),
    [
        pytest.param("x" * 65535, 201, id="at the limit"),
        pytest.param("x" * 65536, 400, id="a byte more"),
        pytest.param("€" * 21845, 201, id="wide, at the limit"),
        pytest.param("€" * 21846, 400, id="wide, a character more"),
    ],
)
def test_a_property_value_is_limited_in_bytes(api, value, status):
    created = api.call("POST", "/v2/images", {"notes": value})
    patched = api.patch(api.create(), {"op": "add", "path": "/notes", "value": value})

    assert (created.status, patched.status) == (status, 200 if status == 201 else 400)
    assert status == 201 or "the limit is 65535" in created.text
