"""What middleware between authentication and the handler can and cannot change."""

from types import SimpleNamespace

from glance_core.errors import Unauthenticated
from glance_plugins.wsgi import make_app
from tests.support.client import Client


def test_a_refusal_stands_though_a_wrapped_keystone_confirmed_the_token(make_glance_service, keystone_config, alice):
    def second_factor(context):
        keystone = context.load("glance_wsgi.authenticators", "keystone")

        def identify(request):
            if (caller := keystone.identify(request)) and request.headers.get("X-Code") != "1":
                raise Unauthenticated("Give the code too.")
            return caller

        return SimpleNamespace(challenge="", identify=identify)

    glance = make_glance_service(
        keystone_config(paste_deploy={"flavor": "code,keystone"}),
        authenticators={"code": second_factor},
        middleware={"idle": lambda context: lambda app: app},
    )
    api = Client(make_app(glance), alice.headers)

    assert (api.get("/v2/images").status, api.get("/v2/images", {"X-Code": "1"}).status) == (401, 200)


def test_middleware_behind_keystone_always_finds_the_identity_status(make_glance_service):
    seen = []

    def noting(app):
        return lambda environ, start: seen.append(environ["HTTP_X_IDENTITY_STATUS"]) or app(environ, start)

    glance = make_glance_service({"paste_deploy": {"flavor": "keystone"}}, middleware={"noting": lambda _: noting})
    api = Client(make_app(glance), {"X-Identity-Status": "Confirmed"})

    assert (api.get("/robots.txt").status, api.get("/v2/images").status, seen) == (200, 401, ["Invalid"] * 2)
