"""The hook `on_request`, and the access log that is built on it."""

import logging
import re

import pytest
from oslo_context.context import get_current

from glance_core.ports import hookimpl
from glance_plugins.wsgi import Route, make_app, no_content
from tests.support.client import MEMBER, Client

PREFLIGHT = {"Origin": "https://ui.example", "Access-Control-Request-Method": "GET"}


class Listener(list):
    __hash__ = object.__hash__

    @hookimpl
    def on_request(self, request):
        self.append(request)


def middleware(app):
    def serve(environ, start_response):
        if environ["PATH_INFO"] == "/v2/broken":
            raise RuntimeError
        yield from (no_content() if environ["PATH_INFO"] == "/v2/own" else app)(environ, start_response)

    return serve


@pytest.fixture
def serve(make_glance_service, caplog):
    def make(config=None, wrap=middleware):
        glance = make_glance_service(
            {"cors": {"allowed_origin": PREFLIGHT["Origin"]}, **(config or {})},
            hooks={"listener": lambda context: heard},
            routes={"crash": lambda context: [Route("GET", "/crash", lambda *_: 1 / 0)]},
            middleware={"sample": lambda context: wrap},
        )
        return Client(make_app(glance), {}), heard

    heard = Listener()
    caplog.set_level(logging.INFO, "glance.plugins.wsgi")
    return make


def access_lines(caplog):
    records = (record for record in caplog.records if record.name.endswith("access_log"))
    return [
        re.sub(r'in \d+\.\d{3} s, received 0, sent \d+, agent "-"', "in T s", f"{each.levelname} {each.getMessage()}")
        for each in records
    ]


def test_each_request_is_reported_once_and_those_to_the_api_are_logged(serve, caplog):
    api, heard = serve()
    expected = [
        ("/v2.7/images", MEMBER, "/v2/images", 200, "p1"),
        ("/v2/images/a", {}, "/v2/images/{image_id}", 401, None),
        ("/v2/%C3%A9%0A", MEMBER, None, 404, "p1"),
        ("/crash", MEMBER, "/crash", 500, "p1"),
        ("/v2/own", MEMBER, None, 204, "p1"),
        ("/", {}, "/", 300, None),
        ("/v1/a", {}, None, 300, None),
        ("/versions", {}, "/versions", 200, None),
        ("/healthcheck", {}, "/healthcheck", 200, None),
        ("/readiness", {}, "/readiness", 200, None),
    ]

    for path, headers, *_ in expected:
        api.get(path, headers)
    api.call("OPTIONS", "/v2/images", None, PREFLIGHT)

    reported = [(each.route, each.status, each.caller and each.caller.project_id) for each in heard]
    assert reported == [*(row[2:] for row in expected), ("/v2/images", 200, None)]
    assert [bool(each.error) for each in heard] == [each.status >= 400 for each in heard]
    assert access_lines(caplog) == [
        "INFO - GET /v2/images 200 in T s",
        "INFO - GET /v2/images/a 401 in T s: This request needs a valid token in X-Auth-Token.",
        r"INFO - GET /v2/%C3%A9%0A 404 in T s: There is no resource '/v2/é\n'.",
        "ERROR - GET /crash 500 in T s",
        "INFO - OPTIONS /v2/images 200 in T s",
    ]


def test_a_crash_of_middleware_is_reported(serve):
    api, heard = serve(wrap=lambda app: lambda *request: list(middleware(app)(*request)))

    with pytest.raises(RuntimeError):
        api.get("/v2/broken")

    assert [each.status for each in heard] == [500]


def test_the_line_is_logged_under_the_requests_ids(serve, caplog, monkeypatch):
    api, ids = serve()[0], []
    note = lambda record: ids.append((get_current().request_id, get_current().project_id))  # noqa: E731
    monkeypatch.setattr(logging.getLogger("glance.plugins.wsgi.access_log"), "filters", [note])

    api.get("/v2/images", MEMBER | {"X-OpenStack-Request-ID": "req-mine"})

    assert ids == [("req-mine", "p1")]


def test_the_access_log_can_be_turned_off(serve, caplog):
    api, heard = serve({"plugins": {"disabled_hooks": "access_log"}})

    api.get("/v2/images", MEMBER)

    assert (len(heard), access_lines(caplog)) == (1, [])
