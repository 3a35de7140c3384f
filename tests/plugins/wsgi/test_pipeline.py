"""What happens to a request before and after its handler."""

import json
import re

import jsonschema
import pytest

from glance_core.errors import ConfigError
from glance_plugins.wsgi import Route, make_app
from tests.support.client import MEMBER, Client, identity

REQUEST_ID = "X-OpenStack-Request-ID"


@pytest.mark.parametrize(
    ("path", "anonymous", "confirmed"),
    [
        pytest.param("/", 300, 300, id="root"),
        pytest.param("/versions", 200, 200, id="versions"),
        pytest.param("/v1/images", 300, 300, id="old version"),
        pytest.param("/v2.99/images", 300, 300, id="future version"),
        pytest.param("/v2/images", 401, 200, id="major version"),
        pytest.param("/v2.7/images", 401, 200, id="minor version"),
        pytest.param("/v2/images/", 401, 404, id="a last slash"),
        pytest.param("//v2//images", 401, 200, id="doubled slashes"),
        pytest.param("/v2/nothing", 401, 404, id="unknown path"),
        pytest.param("/v2/images/%ff", 401, 400, id="not UTF-8"),
        pytest.param("/healthcheck", 200, 200, id="health"),
    ],
)
def test_versions_come_before_identity_and_identity_before_routing(api, path, anonymous, confirmed):
    assert (api.acting_as({}).get(path).status, api.get(path).status) == (anonymous, confirmed)


def test_the_version_may_come_in_accept(api):
    assert api.get("/images", {"Accept": "application/vnd.openstack.images-v2"}).json["images"] == []


def test_the_version_document_follows_the_deployment(api, make_api):
    single = make_api({"DEFAULT": {"public_endpoint": "https://cloud.example/image/"}}, stores=())

    named, plain = ({each["id"]: each for each in client.get("/").json["versions"]} for client in (api, single))

    assert ("v2.12" in named, "v2.12" in plain) == (True, False)
    assert [name for name, each in named.items() if each["status"] == "CURRENT"] == ["v2.17"]
    assert named["v2.0"]["links"] == [{"rel": "self", "href": "http://localhost/v2/"}]
    assert plain["v2.0"]["links"][0]["href"] == "https://cloud.example/image/v2/"


def test_request_ids(api):
    fresh = [api.get(path).headers[REQUEST_ID] for path in ("/v2/images", "/v2/images", "/v2/nothing")]

    assert len({each for each in fresh if re.fullmatch("req-[0-9a-f-]{36}", each)}) == 3
    assert api.get("/v2/images", {REQUEST_ID: "req-mine"}).headers[REQUEST_ID] == "req-mine"
    assert api.get("/v2/images", {REQUEST_ID: "r" * 64}).headers[REQUEST_ID] == "req-" + "r" * 64
    assert api.get("/v2/images", {REQUEST_ID: "r" * 65}).status == 431


def test_methods_and_bodies_that_a_route_does_not_take(api):
    refused = api.call("DELETE", "/v2/images")

    assert (refused.status, refused.headers["Allow"]) == (405, "GET, POST")
    assert api.call("BREW", "/v2/nothing").status == 501
    assert api.call("DELETE", f"/v2/images/{api.create()}", b"{}").status == 400


def test_errors_come_in_three_forms_and_a_users_text_stays_text(api):
    def refusal(accept):
        answer = api.call("POST", "/v2/images", {"visibility": "<b>${x}</b> é"}, {"Accept": accept})
        assert answer.headers["Content-Type"].startswith(accept)
        return answer

    document, page, text = refusal("application/json").json, refusal("text/html").text, refusal("text/plain").text

    assert (document["code"], document["title"]) == ("400 Bad Request", "Bad Request")
    assert "'<b>${x}</b> é'.<br /><br />" in document["message"]
    assert "&lt;b&gt;${x}&lt;/b&gt;" in page
    assert "<b>" not in page
    assert text.startswith("400 Bad Request\n\n")
    assert "'<b>${x}</b> é'" in text


def test_a_crash_goes_to_the_log_and_not_to_the_client(make_glance_service, caplog):
    def crash(request, session):
        raise KeyError("s3cret")

    glance = make_glance_service(routes={"crash": lambda context: [Route("GET", "/crash", crash)]})

    answer = Client(make_app(glance)).get("/crash")

    assert answer.status == 500
    assert answer.headers[REQUEST_ID] in answer.text
    assert ("s3cret" in answer.text, "s3cret" in caplog.text) == (False, True)


def test_identity_headers_are_not_believed_without_the_flavor(make_glance):
    glance = make_glance(flavor=None)
    try:
        app = make_app(glance)
    except ConfigError:
        return  # no Keystone is configured, and refusing to start is closed too
    assert Client(app).get("/v2/images").status == 401


def test_anonymous_callers_read_what_policy_lets_them(make_api):
    rules = json.dumps(dict.fromkeys(["get_images", "get_image", "add_image", "publicize_image"], "@"))
    api = make_api({"DEFAULT": {"allow_anonymous_access": True}}, files={"policy.yaml": rules})
    public, _ = api.create(visibility="public"), api.create()
    unconfirmed = api.acting_as(identity("p1", "admin") | {"X-Identity-Status": "Invalid"})

    assert unconfirmed.listed() == [public]
    assert unconfirmed.call("POST", "/v2/images", {}).status == 403


def test_a_file_turns_the_healthcheck_off(make_api, tmp_path):
    api = make_api({"healthcheck": {"disable_by_file_path": tmp_path / "off"}})
    assert api.get("/healthcheck").text == "OK"

    (tmp_path / "off").touch()

    assert (api.get("/healthcheck").status, api.get("/v2/images").status) == (503, 200)


def test_cors_is_for_the_configured_origin(api, make_api):
    ours, other = {"Origin": "https://ui.example"}, {"Origin": "https://other.example"}
    asking = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "X-Auth-Token"}
    open_api = make_api({"cors": {"allowed_origin": ours["Origin"]}}).acting_as({})

    def allowed(answer):
        return answer.headers.get("Access-Control-Allow-Origin")

    preflight = open_api.call("OPTIONS", "/v2/images", None, ours | asking)
    assert (preflight.status, allowed(preflight)) == (200, ours["Origin"])
    assert allowed(open_api.get("/v2/images", ours)) == ours["Origin"]
    assert REQUEST_ID in open_api.get("/v2/images", ours | MEMBER).headers["Access-Control-Expose-Headers"]
    assert allowed(open_api.get("/v2/images", other)) is allowed(api.get("/v2/images", ours)) is None


@pytest.mark.parametrize(
    ("headers", "base"),
    [
        ({"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.example", "X-Forwarded-Prefix": "/image"}, "/image"),
        ({"Forwarded": "for=192.0.2.1;proto=https;host=a.example"}, ""),
    ],
    ids=["X-Forwarded", "Forwarded"],
)
def test_proxy_headers_count_only_where_enabled(api, make_api, headers, base):
    proxied = make_api({"oslo_middleware": {"enable_proxy_headers_parsing": True}})

    assert proxied.get("/", headers).json["versions"][0]["links"][0]["href"] == f"https://a.example{base}/v2/"
    assert api.get("/", headers).json["versions"][0]["links"][0]["href"] == "http://localhost/v2/"


def test_location_keeps_the_prefix_under_which_the_service_is_mounted(make_api):
    proxied = make_api({"oslo_middleware": {"enable_proxy_headers_parsing": True}})

    answer = proxied.call("POST", "/v2/images", {}, {"X-Forwarded-Prefix": "/image"})

    assert answer.headers["Location"] == f"http://localhost/image/v2/images/{answer.json['id']}"


def test_answers_fit_the_published_schemas(api):
    image = api.uploaded(b"data", tags=["a"], note="b")
    api.call("POST", "/v2/images", {})
    api.call("POST", f"/v2/images/{image}/members", {"member": "p2"})

    for path in ("", f"/{image}", f"/{image}/members", f"/{image}/members/p2"):
        document = api.get(f"/v2/images{path}").json
        schema = api.get(document["schema"]).json
        jsonschema.validate(document, schema)
        assert set(document) - {"note"} <= set(schema["properties"])


def test_the_schema_has_the_operators_formats_and_properties(make_api):
    custom = {"os_distro": {"type": "string", "enum": ["debian"]}, "kernel_id": {"type": ["null", "string"]}}
    files = {"schema-image.json": json.dumps({"properties": custom, "required": ["os_distro"]})}
    api = make_api({"image_format": {"disk_formats": "raw,luks"}}, files=files)
    described = api.get("/v2/schemas/image").json["properties"]
    image = api.create("luks", os_distro="debian", kernel_id=None)

    assert described["disk_format"]["enum"] == [None, "raw", "luks"]
    assert described["os_distro"] == custom["os_distro"] | {"is_base": False}
    assert api.show(image)["kernel_id"] is None
    assert api.patch(image, {"op": "replace", "path": "/os_distro", "value": "other"}).status == 400
    for body in ({}, {"os_distro": "other"}, {"os_distro": "debian", "disk_format": "qcow2"}):
        assert api.call("POST", "/v2/images", body).status == 400


def test_an_image_with_a_typed_property_fits_its_schema(make_api):
    api = make_api(files={"schema-image.json": '{"cores": {"type": "integer"}}'})

    jsonschema.validate(api.show(api.create(cores=2)), api.get("/v2/schemas/image").json)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param('{"a": {},}', "not JSON", id="last comma"),
        pytest.param("[]", "not of type", id="a list"),
        pytest.param('{"a": {"type": "text"}}', "a.type", id="unknown type"),
        pytest.param('{"name": {}}', "name", id="a field's name"),
        pytest.param('{"a": {"type": "string", "pattern": "("}}', "a.pattern", id="bad pattern"),
    ],
)
def test_a_bad_custom_schema_stops_start_up(make_api, text, cause):
    with pytest.raises(ConfigError, match=rf"schema-image\.json: .*{cause}"):
        make_api(files={"schema-image.json": text})


def test_a_custom_schema_may_refer_to_its_own_definitions(make_api):
    schema = {"$defs": {"word": {"type": "string"}}, "properties": {"a": {"$ref": "#/$defs/word"}}}
    try:
        api = make_api(files={"schema-image.json": json.dumps(schema)})
    except ConfigError:
        return  # refusing at start-up is as good
    assert api.call("POST", "/v2/images", {"a": "b"}).status == 201


def test_locations_are_shown_only_where_the_operator_says(api, make_api, tmp_path):
    open_api = make_api({"DEFAULT": {"show_image_direct_url": True, "show_multiple_locations": True}})

    shown = open_api.show(open_api.uploaded(b"data"))

    assert shown["direct_url"] == f"file://{tmp_path}/store1/{shown['id']}"
    assert shown["locations"] == [{"url": shown["direct_url"], "metadata": {"store": "store1"}}]
    assert not {"direct_url", "locations"} & set(api.show(api.uploaded(b"data")))


def test_store_discovery(api):
    stores = [{"id": "store1", "default": "true"}, {"id": "store2"}, {"id": "store3"}]

    assert api.get("/v2/info/stores").json == {"stores": stores}
