"""The built-in authenticators keep the contract, and each of its tests catches one that does not."""

import inspect
import logging
import threading
import time

import pytest
from webob import Request

from glance_core import Caller
from glance_core.errors import Unauthenticated, Unavailable
from glance_plugins.wsgi.auth.headers import TrustedHeaders
from glance_plugins.wsgi.auth.keystone import Keystone
from glance_plugins.wsgi.auth.local import LocalAdmin
from glance_plugins.wsgi.testing import AuthenticatorContract
from tests.support.client import MEMBER
from tests.support.processes import free_port

ANN = Caller(project_id="p1", user_id="user-of-p1", roles={"member", "reader"})


def having(headers):
    return Request.blank("/v2/images", headers=headers)


class TestTrustedHeaders(AuthenticatorContract):
    @pytest.fixture
    def authenticator(self, make_glance_plugin):
        return make_glance_plugin(TrustedHeaders)

    @pytest.fixture
    def good_request(self):
        return having(MEMBER)

    @pytest.fixture
    def wrong_request(self):
        return having(MEMBER | {"X-Identity-Status": "Invalid"})

    @pytest.fixture
    def caller(self):
        return ANN

    @pytest.fixture
    def claims(self):
        return {}


class TestLocal(AuthenticatorContract):
    @pytest.fixture
    def authenticator(self, make_glance_plugin):
        return make_glance_plugin(LocalAdmin)

    @pytest.fixture
    def good_request(self, own_connection):
        return Request.blank("/v2/images", {"gunicorn.socket": own_connection}, remote_addr="127.0.0.1")

    @pytest.fixture
    def caller(self):
        return Caller(project_id="admin", user_id="admin", roles={"admin", "member", "reader"})


class TestKeystone(AuthenticatorContract):
    @pytest.fixture
    def authenticator(self, make_glance_plugin, keystone_config):
        return make_glance_plugin(Keystone, keystone_config())

    @pytest.fixture
    def cut_off_authenticator(self, make_glance_plugin, keystone_config):
        down = {"auth_url": f"http://127.0.0.1:{free_port()}/v3", "http_request_max_retries": 0}
        return make_glance_plugin(Keystone, keystone_config(keystone_authtoken=down))

    @pytest.fixture
    def good_request(self, alice):
        return having(alice.headers)

    @pytest.fixture
    def wrong_request(self):
        return having({"X-Auth-Token": "n0nsense"})

    @pytest.fixture
    def secrets(self, alice):
        return [*alice.headers.values(), "n0nsense"]

    @pytest.fixture
    def caller(self, alice):
        domains = {"user_domain_id": "default", "project_domain_id": "default"}
        return Caller(project_id=alice.project_id, user_id=alice.id, roles={"member", "reader"}, **domains)


class Flawed:
    """An authenticator of bearer keys with the one flaw that is named, or none."""

    def __init__(self, flaw, *, is_cut_off=False):
        self.flaw, self.is_cut_off, self.known, self.lock = flaw, is_cut_off, None, threading.Lock()
        self.challenge = None if flaw == "no challenge" else "Bearer"

    def identify(self, request):
        flaw, header = self.flaw, request.headers.get("Authorization", "")
        if flaw == "reads the body":
            request.body_file.read()
        if flaw == "takes the credential":
            request.headers.pop("Authorization", None)
        if flaw == "believes headers" and "X-Roles" in request.headers:
            return ANN
        if flaw == "shares state":
            self.known = header
            time.sleep(0.002)
            header = self.known
        if not header:
            return self.known if flaw == "remembers" else None
        scheme, _, key = header.partition(" ")
        if scheme != "Bearer" and flaw != "takes any scheme":
            return None
        if flaw == "crashes":
            key.encode("ascii")
        if flaw == "logs the key":
            logging.getLogger(__name__).info("Checking %s", key)
        if self.is_cut_off and flaw != "ignores an outage":
            raise Unavailable("The keys cannot be read.")
        if (key != "r1ght" and flaw != "takes any key") or (flaw == "works once" and self.known):
            raise Unauthenticated(f"{key} is wrong." if flaw == "shows the key" else "The key is wrong.")
        self.known = self.known if flaw == "shares state" else ANN
        return ANN


CAUGHT_BY = {
    "no challenge": "test_fits_the_port",
    "works once": "test_knows_the_caller_each_time",
    "remembers": "test_passes_on_a_request_with_no_credential",
    "takes any scheme": "test_passes_on_a_credential_of_another_kind",
    "takes any key": "test_refuses_a_wrong_credential",
    "shows the key": "test_keeps_secrets_out_of_errors_and_the_log",
    "logs the key": "test_keeps_secrets_out_of_errors_and_the_log",
    "crashes": "test_refuses_a_malformed_credential_without_a_crash",
    "believes headers": "test_believes_no_identity_headers",
    "reads the body": "test_leaves_the_body_and_the_credential",
    "takes the credential": "test_leaves_the_body_and_the_credential",
    "ignores an outage": "test_says_when_it_cannot_check",
    "shares state": "test_threads_can_share_it",
}


@pytest.mark.parametrize("flaw", CAUGHT_BY)
def test_the_suite_catches_a_flaw(flaw, caplog):
    test = getattr(AuthenticatorContract(), CAUGHT_BY[flaw])

    def run(flaw):
        fixtures = {
            "authenticator": Flawed(flaw),
            "cut_off_authenticator": Flawed(flaw, is_cut_off=True),
            "good_request": having({"Authorization": "Bearer r1ght"}),
            "wrong_request": having({"Authorization": "Bearer wr0ng"}),
            "caller": ANN,
            "secrets": ["r1ght", "wr0ng"],
            "claims": {"HTTP_X_ROLES": "admin"},
            "junk": "\xff",
            "caplog": caplog,
        }
        test(*(fixtures[name] for name in inspect.signature(test).parameters))

    run(None)
    with pytest.raises((AssertionError, pytest.fail.Exception, Unauthenticated, UnicodeError)):
        run(flaw)


def test_every_test_of_the_suite_is_shown_to_fail():
    assert set(CAUGHT_BY.values()) == {name for name in vars(AuthenticatorContract) if name.startswith("test_")}
