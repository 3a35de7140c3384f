"""No request gives a server error."""

import json
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glance_core.model.edits import FIELDS, READ_ONLY
from glance_plugins.wsgi import make_app
from glance_plugins.wsgi.v2.routes import built_in_routes
from glance_plugins.wsgi.v2.site import Site
from tests.support.client import ADMIN, OCTETS, PATCH, Client
from tests.support.config import open_glance

AWKWARD = [
    *("", " ", "\0", "\ud83d", "\U0001f600", "é", "%s", "${x}", "x" * 300, "-1", "0", "9" * 30, "٣", "true", "all"),
    *('in:"', "in:a,b", "eq:", "gt:9999-12-31T23:59:59-23:59", "lt:0002-01-01T00:00+23:59", "2027-13-45", "name:asc"),
    *("raw", "bare", "public", "accepted", "store2", "2027-01-31T12:00:00+99:99"),
]
TEXT = st.sampled_from(AWKWARD) | st.text(max_size=8)
NAMES = st.sampled_from(sorted({*FIELDS, *READ_ONLY, "member", "properties", "note"})) | TEXT
PARAMETERS = NAMES | st.sampled_from(
    ["limit", "marker", "sort", "sort_key", "sort_dir", "tag", "size_min", "member_status", "prefer", "type"]
)
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda part: st.lists(part, max_size=2) | st.dictionaries(NAMES, part, max_size=2),
    max_leaves=3,
)
DOCUMENTS = st.dictionaries(NAMES, VALUES, max_size=2)
POINTERS = NAMES.map("/{}".format) | st.just("/locations/0") | VALUES
OPERATIONS = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "replace", "remove", None, []]), "path": POINTERS}, optional={"value": VALUES}
)
HEADER_NAMES = [
    *("Accept", "Content-Type", "Range", "Content-Range", "Content-MD5", "Content-Digest", "Transfer-Encoding"),
    *("X-OpenStack-Image-Size", "X-Image-Meta-Store", "X-OpenStack-Request-ID", "Host", "Origin", "Forwarded"),
    *("X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Prefix", "X-Forwarded-For", "X-Roles", "X-Project-Id"),
    "Access-Control-Request-Method",
]
HEADER_VALUES = [
    *("", "é", "\xff", "[", "a:b:c", ";", "=", ",", '"', "-1", "9" * 30, "x" * 300, "chunked", "*/*;q=x", "text/html"),
    *("bytes=0-0", "bytes 0-0/0", "md5=::", "proto", "host=[;proto=", "https://ui.example", "application/json"),
]
HEADERS = st.dictionaries(st.sampled_from(HEADER_NAMES), st.sampled_from(HEADER_VALUES), max_size=3)


@pytest.fixture(scope="module")
def glance(tmp_path_factory):
    config = {"cors": {"allowed_origin": "https://ui.example"}, "oslo_middleware": {"enable_proxy_headers_parsing": 1}}
    with open_glance(tmp_path_factory.mktemp("any"), config) as service:
        yield service


@pytest.fixture(scope="module")
def admin(glance):
    return Client(make_app(glance), ADMIN)


@pytest.fixture(scope="module")
def routes(glance):
    return [(route.method, route.path) for route in built_in_routes(Site.of(glance))]


@pytest.fixture(scope="module")
def active(admin):
    return admin.uploaded(b"data", protected=True)


def escaped(text):
    return quote(text, safe="", errors="surrogatepass")


@settings(max_examples=150)
@given(data=st.data(), word=TEXT, headers=HEADERS, body=st.none() | st.binary(max_size=9) | DOCUMENTS)
def test_any_route(admin, routes, active, data, word, headers, body):
    method, path = data.draw(st.sampled_from([*routes, ("GET", "/{tag*}"), ("GET", "/healthcheck")]))
    method = data.draw(st.sampled_from([method] * 4 + ["HEAD", "OPTIONS", "PUT"]))
    path = path.replace("{image_id}", data.draw(st.sampled_from([active] * 3 + [escaped(word)])))
    for parameter in ("{tag*}", "{member_id}", "{task_id}"):
        path = path.replace(parameter, escaped(word))

    assert admin.call(method, path, body, headers).status < 500


@pytest.mark.parametrize("name", HEADER_NAMES)
def test_any_header(admin, active, name):
    for value in HEADER_VALUES:
        answers = [
            admin.get("/", {name: value}),
            admin.get("/healthcheck", {name: value}),
            admin.download(active, {name: value}),
            admin.call("PUT", f"/v2/images/{active}/file", b"data", OCTETS | {name: value}),
            admin.call("POST", "/v2/images", {}, {name: value}),
        ]
        assert max(answer.status for answer in answers) < 500, value


@settings(max_examples=150)
@given(path=st.sampled_from(["images", "images", "tasks"]), query=st.lists(st.tuples(PARAMETERS, TEXT), max_size=2))
def test_any_query(admin, path, query):
    assert admin.get(f"/v2/{path}?{urlencode(query, errors='surrogatepass')}").status in (200, 400)


@settings(max_examples=150)
@given(document=DOCUMENTS | VALUES)
def test_any_new_image(admin, document):
    answer = admin.call("POST", "/v2/images", json.dumps(document).encode())

    assert answer.status in (201, 400, 403)
    assert answer.status != 201 or admin.show(answer.json["id"]) == answer.json


@settings(max_examples=150)
@given(document=st.lists(OPERATIONS, min_size=1, max_size=2) | VALUES)
def test_any_patch(admin, active, document):
    assert admin.call("PATCH", f"/v2/images/{active}", json.dumps(document).encode(), PATCH).status < 500
