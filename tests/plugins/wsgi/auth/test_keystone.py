import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from webob import Request

from glance_core.errors import ConfigError
from glance_plugins.wsgi.http.download_body import DownloadBody
from tests.support.client import ADMIN, OCTETS, Client, until
from tests.support.disks import MIB, noise
from tests.support.processes import free_port
from tests.support.servers import Server

SYSTEM = {"system": {"all": True}}
SERVICES_ONLY = {"policy.yaml": '"get_images": "service_roles:service"'}


@pytest.fixture(scope="module")
def server(keystone_config, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), keystone_config(), flavor="keystone", workers=2) as server:
        yield server


@pytest.fixture
def client(server, alice):
    return server.client.acting_as(alice.headers)


@pytest.fixture(scope="module")
def service_token(keystone):
    return keystone.token("glance", "service")


def application_token(keystone, user, **restrictions):
    body = {"application_credential": {"name": f"made at {time.time()}", **restrictions}}
    made = keystone.call("POST", f"/users/{user.id}/application_credentials", body, user.headers)
    return keystone.log_in("application_credential", {k: made["application_credential"][k] for k in ("id", "secret")})


def test_an_image_belongs_to_the_project_of_the_token(client, alice):
    data = noise(2 * MIB)
    image = client.uploaded(data)

    assert client.show(image)["owner"] == alice.project_id
    assert client.holds(image, data)
    assert client.download(image, {"Range": "bytes=5-9"}).body == data[5:10]


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({}, id="no token"),
        pytest.param({"X-Auth-Token": ""}, id="empty"),
        pytest.param({"X-Auth-Token": "nonsense"}, id="unknown"),
        pytest.param({"X-Auth-Token": "t\xf6ken"}, id="not ASCII"),
        pytest.param({"X-Auth-Token": "x" * 4096}, id="long"),
        pytest.param({"X-Auth-Token": "x" * 20_000}, id="too long for Keystone's server"),
        pytest.param(ADMIN, id="identity headers alone"),
        pytest.param({**ADMIN, "X-Auth-Token": "nonsense"}, id="identity headers and a bad token"),
        pytest.param({"X_Identity_Status": "Confirmed", "X_Roles": "admin"}, id="spelt with underscores"),
    ],
)
def test_without_a_valid_token_the_answer_is_401_before_routing(server, keystone, headers):
    for path in ("/v2/images", "/v2/no-such-route"):
        answer = server.client.acting_as(headers).get(path)

        assert answer.status == 401
        assert answer.headers["WWW-Authenticate"] == f'Keystone uri="{keystone.url}"'


def test_discovery_and_health_need_no_token(server):
    nobody = server.client.acting_as({})

    assert [nobody.get(path).status for path in ("/", "/versions", "/v9", "/healthcheck")] == [300, 200, 300, 200]


def test_identity_headers_add_nothing_to_a_valid_token(client, alice):
    claims = {**ADMIN, "X-Role": "admin", "X-Tenant-Id": "p0", "X-Domain-Id": "d", "OpenStack-System-Scope": "all"}
    claimant = client.acting_as(claims | alice.headers)

    assert claimant.show(claimant.create())["owner"] == alice.project_id
    assert claimant.call("POST", "/v2/images", {"visibility": "public"}).status == 403


def test_a_revoked_token_is_refused(client, keystone, new_user):
    user = new_user()
    keystone.call("DELETE", "/auth/tokens", headers={"X-Subject-Token": user.headers["X-Auth-Token"]})

    assert client.acting_as(user.headers).get("/v2/images").status == 401


def test_a_cached_token_expires_unless_a_service_vouches_for_it(keystone_api, keystone, alice, service_token):
    api, soon = keystone_api(), datetime.now(UTC) + timedelta(seconds=4)
    api = api.acting_as({"X-Auth-Token": application_token(keystone, alice, expires_at=f"{soon:%Y-%m-%dT%H:%M:%S}")})
    assert api.get("/v2/images").status == 200

    until(lambda: api.get("/v2/images").status == 401)

    assert api.get("/v2/images", {"X-Service-Token": service_token}).status == 200
    assert api.get("/v2/images", {"X-Service-Token": alice.headers["X-Auth-Token"]}).status == 401


def test_access_rules_of_an_application_credential_hold(client, keystone, alice):
    rules = [{"service": "image", "method": "GET", "path": "/v2/images"}]
    restricted = client.acting_as({"X-Auth-Token": application_token(keystone, alice, access_rules=rules)})

    assert restricted.get("/v2/images").status == 200
    assert restricted.call("POST", "/v2/images", {}).status == 401


def test_only_a_valid_service_token_brings_service_roles(keystone_api, alice, service_token):
    api = keystone_api(SERVICES_ONLY)
    claimed = {"X-Service-Roles": "service", "X-Service-Identity-Status": "Confirmed"}

    assert api.get("/v2/images", {"X-Service-Token": service_token}).status == 200
    assert api.get("/v2/images", claimed).status == 403
    assert api.get("/v2/images", {**claimed, "X-Service-Token": "nonsense"}).status == 403
    assert api.get("/v2/images", {"X-Service-Token": alice.headers["X-Auth-Token"]}).status == 403
    assert api.acting_as({"X-Service-Token": service_token}).get("/v2/images").status == 401


@pytest.mark.parametrize(
    ("place", "scope"),
    [
        pytest.param("/system", SYSTEM, id="system"),
        pytest.param("/domains/default", {"domain": {"id": "default"}}, id="domain"),
    ],
)
def test_an_admin_of_another_scope_is_refused(client, keystone, new_user, service_token, place, scope):
    user, image = new_user(), client.create()
    keystone.grant(place, user.id, "admin")
    token = {"X-Auth-Token": keystone.token(user.name, scope=scope)}

    for admin in map(client.acting_as, (token, {**token, "X-Service-Token": service_token})):
        assert admin.get("/v2/images").status == 403
        assert admin.call("POST", "/v2/images", {}).status == 403
        assert admin.call("DELETE", f"/v2/images/{image}").status == 404


def test_anonymous_callers_read_what_policy_allows_and_change_nothing(keystone_api, keystone):
    policy = {"policy.yaml": '{"get_images": "", "get_image": "", "add_image": ""}'}
    api = keystone_api(policy, DEFAULT={"allow_anonymous_access": True})
    public = api.acting_as({"X-Auth-Token": keystone.token()}).create(visibility="public")
    api.create(visibility="private")

    for anonymous in map(api.acting_as, ({}, ADMIN, {"X-Auth-Token": "nonsense"})):
        assert anonymous.listed() == [public]
        assert anonymous.call("POST", "/v2/images", {}).status == 403


def test_cached_tokens_outlast_a_silent_keystone_and_others_get_503(keystone_api, keystone, new_user):
    api = keystone_api(keystone_authtoken={"http_connect_timeout": 2, "http_request_max_retries": 0})
    newcomer = api.acting_as(new_user().headers)
    assert api.get("/v2/images").status == 200

    with keystone.frozen():
        assert api.get("/v2/images").status == 200
        assert newcomer.get("/v2/images").status == 503

    assert newcomer.get("/v2/images").status == 200


@pytest.mark.parametrize("fault", ["down", "wrong password"])
def test_a_keystone_that_cannot_be_used_gives_503(keystone_api, fault):
    change = {"auth_url": f"http://127.0.0.1:{free_port()}/v3"} if fault == "down" else {"password": "wrong"}
    api = keystone_api(keystone_authtoken={**change, "http_request_max_retries": 0})

    answer = api.get("/v2/images")

    assert answer.status == 503
    assert "Keystone is not available" in answer.text
    assert api.acting_as({}).get("/v2/images").status == 401


def test_a_download_reaches_the_server_unwrapped_and_so_can_go_by_sendfile(keystone_api, alice):
    api = keystone_api()
    request = Request.blank(f"/v2/images/{api.uploaded(b'data')}/file", headers=alice.headers)

    body = api.target(request.environ, lambda *response: None)

    assert type(body) is DownloadBody
    body.close()


def test_an_upload_streams(client):
    image, data = client.create(), noise(MIB)

    def halves():
        yield data
        until(lambda: client.show(image)["status"] == "saving")
        yield data

    assert client.call("PUT", f"/v2/images/{image}/file", halves(), OCTETS).status == 204
    assert client.holds(image, data * 2)


def test_a_config_that_names_no_keystone_is_closed(make_api, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "keystonemiddleware", None)
    api = Client(make_api(flavor=None).target, {**ADMIN, "X-Auth-Token": "any"})

    assert [api.get(path).status for path in ("/v2/images", "/v2/x", "/versions", "/healthcheck")] == [
        401,
        401,
        200,
        200,
    ]
    assert "[keystone_authtoken] is not configured" in caplog.text


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"auth_type": None}, "auth_type: is required"),
        ({"auth_type": "pasword"}, "auth_type: .*pasword"),
        ({"auth_url": None}, "auth_url: must be set"),
        ({"username": None}, "username: is required"),
        ({"password": None}, "password: is required"),
        ({"password": "pa$sword"}, r"password: .*\$\$"),
        ({"token_cache_time": "long"}, "token_cache_time"),
        ({"cache_security_strategy": "MAC"}, "cache_secret_key"),
    ],
)
def test_a_bad_option_stops_start_up(keystone_api, change, named):
    with pytest.raises(ConfigError, match=named):
        keystone_api(keystone_authtoken=change)


def test_deprecated_options_still_apply(keystone_api, alice):
    options = {"auth_type": None, "auth_plugin": "password", "service_token_roles_required": False}
    api = keystone_api({"policy.yaml": '"get_images": "service_roles:member"'}, keystone_authtoken=options)

    assert api.get("/v2/images", {"X-Service-Token": alice.headers["X-Auth-Token"]}).status == 200


def test_a_missing_library_names_its_extra(keystone_api, monkeypatch):
    monkeypatch.setitem(sys.modules, "keystonemiddleware", None)

    with pytest.raises(ConfigError, match=r"glance-wsgi\[keystone\]"):
        keystone_api()
