"""The flavor, and what the pipeline makes of an authenticator's answers."""

from types import SimpleNamespace

import pytest
from webob import Request

from glance_core import Caller, Glance
from glance_core.errors import ConfigError, Forbidden, Unauthenticated, Unavailable
from glance_plugins.wsgi import Route, caller_of, json_response, make_app
from glance_plugins.wsgi.pipeline import assemble
from tests.support.client import ADMIN, MEMBER, Client

REQUEST_ID = "X-OpenStack-Request-ID"
CLAIMS = ADMIN | {"X-Service-Roles": "service", "X-User-Name": "root", "OpenStack-System-Scope": "all"}


def by_header(name):
    def identify(request):
        if (key := request.headers.get(f"X-{name}")) is None:
            return None
        if key != "right":
            raise Unauthenticated(f"That is no {name}.")
        return Caller(project_id=name, user_id="u1", roles={"reader"})

    return lambda context: SimpleNamespace(challenge=f'{name} realm="images"', identify=identify)


def whoami(request, session):
    caller = session.caller
    return json_response(
        {
            "project": caller.project_id,
            "roles": sorted({*caller.roles, *caller.service_roles}),
            "request_id": caller.request_id,
            "claims": [name for name, value in CLAIMS.items() if request.headers.get(name) == value],
        }
    )


def doing(step):
    """A middleware plugin that calls `step(environ)` on the way in."""
    return lambda context: lambda app: lambda environ, start: (step(environ), app(environ, start))[1]


@pytest.fixture
def serve(make_glance_service):
    def make(flavor, *, middleware=None, options=None, **authenticators):
        glance = make_glance_service(
            {"paste_deploy": {"flavor": flavor}, "DEFAULT": options or {}},
            authenticators={"key": by_header("key"), "badge": by_header("badge"), **authenticators},
            routes={"whoami": lambda context: [Route("GET", "/v2/whoami", whoami)]},
            middleware={"sample": doing(middleware)} if middleware else {},
        )
        return Client(make_app(glance), {})

    return make


def test_authenticators_are_asked_in_order_until_one_knows_the_credential(serve):
    api = serve("key, badge")

    assert api.get("/v2/whoami", {"X-Badge": "right"}).json["project"] == "badge"
    assert api.get("/v2/whoami", {"X-Key": "right", "X-Badge": "wrong"}).json["project"] == "key"
    assert "That is no key." in api.get("/v2/whoami", {"X-Key": "wrong", "X-Badge": "right"}).text


@pytest.mark.parametrize("headers", [{}, {"X-Badge": "wrong"}, CLAIMS], ids=["none", "wrong", "claims"])
def test_a_401_has_every_challenge_and_no_request_id(serve, headers):
    answer = serve("key,keystone,badge").get("/v2/nothing", headers)

    assert answer.status == 401
    assert answer.headers.getall("WWW-Authenticate") == ['key realm="images"', 'badge realm="images"']
    assert REQUEST_ID not in answer.headers


@pytest.mark.parametrize("flavor", ["key", "key,keystone", "keystone,key"])
def test_a_clients_identity_headers_reach_nobody(serve, flavor):
    seen = []
    api = serve(flavor, middleware=lambda environ: seen.append((caller_of(environ), dict(Request(environ).headers))))

    shown = api.get("/v2/whoami", CLAIMS | {"X-Key": "right"}).json

    assert (shown["project"], shown["roles"], shown["claims"]) == ("key", ["reader"], [])
    assert api.get("/v2/whoami", CLAIMS).status == 401
    assert [caller and caller.project_id for caller, _ in seen] == ["key", None]
    assert not {value for _, headers in seen for value in headers.values()} & set(CLAIMS.values())


def test_the_server_gives_a_plugins_caller_its_request_id(serve):
    api = serve("key").acting_as({"X-Key": "right"})
    fresh = api.get("/v2/whoami")

    assert fresh.json["request_id"] == fresh.headers[REQUEST_ID]
    assert api.get("/v2/whoami", {REQUEST_ID: "req-mine"}).json["request_id"] == "req-mine"
    assert api.get("/v2/whoami", {REQUEST_ID: "r" * 65}).status == 431


def test_anonymous_access_takes_a_wrong_credential_for_none(serve):
    shown = serve("key", options={"allow_anonymous_access": True}).get("/v2/whoami", {"X-Key": "wrong"}).json

    assert (shown["project"], shown["roles"]) == (None, [])


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        pytest.param(KeyError("s3cret"), 500, id="a crash"),
        pytest.param({"user": "s3cret"}, 500, id="a mapping"),
        pytest.param(True, 500, id="True"),
        pytest.param(False, 500, id="False"),
        pytest.param(Unavailable("The directory is down."), 503, id="an outage"),
        pytest.param(Forbidden("Not from there."), 403, id="a refusal"),
    ],
)
def test_a_failing_authenticator_lets_nobody_in(serve, caplog, outcome, status):
    def identify(request):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    broken = SimpleNamespace(challenge="", identify=identify)
    api = serve("broken,key", options={"allow_anonymous_access": True}, broken=lambda context: broken)

    answer = api.get("/v2/whoami", {"X-Key": "right"})

    assert (answer.status, REQUEST_ID in answer.headers) == (status, True)
    assert "s3cret" not in answer.text + caplog.text
    assert ("The authenticator broken" in caplog.text) == (status >= 500)


@pytest.mark.parametrize(
    ("flavor", "cause"),
    [
        ("key,keystoen", "no plugin 'keystoen' .*did you mean 'keystone'"),
        ("key,", r"must be NAME\[,NAME\]"),
        ("key+audit", r"must be NAME\[,NAME\]"),
        ("key,key", "twice"),
        ("key,trusted-auth", "trusted-auth cannot be combined"),
        ("local", "every caller an admin"),
        ("local+caching", "every caller an admin"),
        ("keystone, local", "every caller an admin"),
    ],
)
def test_a_bad_flavor_stops_start_up(serve, flavor, cause):
    with pytest.raises(ConfigError, match=rf"glance-api.conf: \[paste_deploy\] flavor: .*{cause}"):
        serve(flavor)


async def later(request):
    return None


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (None, "returns nothing"),
        (dict, "returns the class dict"),
        (SimpleNamespace(challenge=""), "lacks identify"),
        (SimpleNamespace(identify=id), "lacks challenge"),
        (SimpleNamespace(challenge="a\r\nb", identify=id), "printable ASCII"),
        (SimpleNamespace(challenge=None, identify=id), "must be a string"),
        (SimpleNamespace(challenge="", identify=later), "is async"),
        (SimpleNamespace(challenge="", identify=lambda: None), r"must take \(request\)"),
    ],
)
def test_a_plugin_that_does_not_fit_stops_start_up(serve, plugin, cause):
    with pytest.raises(ConfigError, match=f"^plugin odd of glance_wsgi.authenticators .*{cause}"):
        serve("odd", odd=lambda context: plugin)


def test_middleware_may_still_narrow_or_replace_trusted_headers(serve):
    def rewrite(environ):
        environ["HTTP_X_ROLES"] = "reader"
        environ["HTTP_X_IDENTITY_STATUS"] = "Confirmed" if "HTTP_X_PASS" in environ else "Invalid"

    api = serve("trusted-auth", middleware=rewrite)

    assert api.get("/v2/whoami", ADMIN | {"X-Pass": "1"}).json["roles"] == ["reader"]
    assert api.get("/v2/whoami", ADMIN).status == 401


def test_headers_from_middleware_count_for_nothing_under_a_plugins_flavor(serve):
    api = serve("key", middleware=lambda environ: environ.update(HTTP_X_IDENTITY_STATUS="Confirmed"))

    assert api.get("/v2/whoami").status == 401


def test_middleware_reads_keystones_confirmed_headers(make_glance_service, keystone_config, alice):
    seen = []
    spy = doing(lambda environ: seen.append((environ["HTTP_X_PROJECT_ID"], caller_of(environ).project_id)))
    config = keystone_config(paste_deploy={"flavor": "keystone"})
    api = Client(make_app(make_glance_service(config, middleware={"spy": spy})), ADMIN | alice.headers)

    assert api.get("/v2/images").status == 200
    assert seen == [(alice.project_id, alice.project_id)]


def test_local_mode_runs_middleware_and_no_config_lets_a_stranger_in(make_glance_service, own_connection):
    seen = []
    glance = make_glance_service(
        {"cors": {"allowed_origin": "http://page.example"}, "oslo_middleware": {"enable_proxy_headers_parsing": True}},
        middleware={"spy": doing(lambda environ: seen.append(caller_of(environ)))},
        routes={"open": lambda context: [Route("GET", "/open", whoami, anonymous=True)]},
    )
    app = assemble(glance, ["local"])

    def status(path, headers=None, address="127.0.0.1"):
        environ = {"gunicorn.socket": own_connection, "REMOTE_ADDR": address}
        return Request.blank(path, environ, headers=headers).get_response(app).status_code

    assert status("/v2/images", MEMBER) == 200
    assert [caller.project_id for caller in seen] == ["admin"]
    assert status("/v2/images", address="192.0.2.1") == 401
    for path in ("/v2/images", "/open", "/versions"):
        assert status(path, {"Origin": "http://page.example"}) == 403
        assert status(path, {"Host": "page.example", "X-Forwarded-Host": "localhost"}) == 403


def test_a_local_folder_that_a_program_serves_is_closed_by_default(tmp_path):
    with Glance.open(tmp_path) as glance:
        answer = Request.blank("/v2/images", remote_addr="127.0.0.1").get_response(make_app(glance))

    assert answer.status_code == 401
