"""One test for each promise of the authenticator port."""

import io
import logging
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier
from wsgiref.types import WSGIEnvironment

import pytest
from webob import Request

from glance_core import Caller
from glance_core.errors import Forbidden, Unauthenticated, Unavailable
from glance_plugins.wsgi.auth.headers import IDENTITY_KEYS
from glance_plugins.wsgi.auth.port import Authenticator, fault

_THREADS = 4
_CLAIMS = {
    **dict.fromkeys(IDENTITY_KEYS, "claimed"),
    **dict.fromkeys(("HTTP_X_IDENTITY_STATUS", "HTTP_X_SERVICE_IDENTITY_STATUS"), "Confirmed"),
}


def _copy(request: Request, changes: WSGIEnvironment | None = None) -> Request:
    return Request({**request.environ, **(changes or {})})


def _credential(environ: WSGIEnvironment) -> dict[str, str]:
    """Return the parts of a request in which a credential can be: the query, and the headers but Host."""
    return {
        key: value
        for key, value in environ.items()
        if value and (key == "QUERY_STRING" or (key.startswith("HTTP_") and key != "HTTP_HOST"))
    }


class AuthenticatorContract:
    """The contract suite for an authenticator. Supply the fixtures `authenticator`, `good_request` and `caller`.

    `good_request` is a webob request with a valid credential, and `caller` is whom that must give. `wrong_request`
    has a credential of the same kind that is not valid. If credentials are checked by a server, override
    `cut_off_authenticator` with one that cannot reach it.
    """

    @pytest.fixture
    def wrong_request(self) -> Request:
        pytest.skip("the fixture `wrong_request` is not supplied")

    @pytest.fixture
    def cut_off_authenticator(self) -> Authenticator:
        pytest.skip("the fixture `cut_off_authenticator` is not supplied")

    @pytest.fixture
    def secrets(self) -> Sequence[str]:
        """The credentials in use, right and wrong, which no error or log may hold. Override this to check that."""
        return ()

    @pytest.fixture
    def claims(self) -> WSGIEnvironment:
        """The identity headers that a client might make up. `trusted-auth`, which believes them, has none here."""
        return dict(_CLAIMS)

    def test_fits_the_port(self, authenticator: Authenticator) -> None:
        assert fault(authenticator) is None

    def test_knows_the_caller_each_time(
        self, authenticator: Authenticator, good_request: Request, caller: Caller
    ) -> None:
        # The node to which a request is forwarded checks the same credential again.
        assert [authenticator.identify(_copy(good_request)) for _ in range(2)] == [caller, caller]

    def test_passes_on_a_request_with_no_credential(self, authenticator: Authenticator, good_request: Request) -> None:
        authenticator.identify(_copy(good_request))

        assert authenticator.identify(Request.blank("/v2/images")) is None

    def test_passes_on_a_credential_of_another_kind(self, authenticator: Authenticator) -> None:
        headers = {"Authorization": "Unheard-Of abc", "Cookie": "unheard_of=abc"}

        assert authenticator.identify(Request.blank("/v2/images?unheard_of=abc", headers=headers)) is None

    def test_refuses_a_wrong_credential(
        self, authenticator: Authenticator, good_request: Request, wrong_request: Request
    ) -> None:
        authenticator.identify(_copy(good_request))

        with pytest.raises(Unauthenticated, match=r"\S"):
            authenticator.identify(_copy(wrong_request))

    def test_keeps_secrets_out_of_errors_and_the_log(
        self,
        authenticator: Authenticator,
        good_request: Request,
        wrong_request: Request,
        secrets: Sequence[str],
        caplog: pytest.LogCaptureFixture,
    ) -> None:
        caplog.set_level(logging.INFO)
        authenticator.identify(_copy(good_request))
        with pytest.raises(Unauthenticated) as refusal:
            authenticator.identify(_copy(wrong_request))

        shown = "".join([*traceback.format_exception_only(refusal.value), authenticator.challenge, caplog.text])
        is_shown = any(secret in shown for secret in secrets)
        assert not is_shown, "an error, the challenge or the log holds a secret"

    @pytest.mark.parametrize("junk", ["", " ", "\xff\xfe", "=;,%", "x" * 5000], ids=lambda junk: ascii(junk[:4]))
    def test_refuses_a_malformed_credential_without_a_crash(
        self, authenticator: Authenticator, good_request: Request, junk: str
    ) -> None:
        for key, value in _credential(good_request.environ).items():
            scheme = value[: max(value.find(" "), value.find("=", 0, len(value.rstrip("="))), -1) + 1]
            for malformed in (junk, scheme + junk):
                with suppress(Unauthenticated, Forbidden):
                    assert isinstance(authenticator.identify(_copy(good_request, {key: malformed})), Caller | None)

    def test_believes_no_identity_headers(
        self, authenticator: Authenticator, good_request: Request, caller: Caller, claims: WSGIEnvironment
    ) -> None:
        assert authenticator.identify(_copy(good_request, claims)) == caller
        assert authenticator.identify(_copy(Request.blank("/v2/images"), claims)) is None

    def test_leaves_the_body_and_the_credential(self, authenticator: Authenticator, good_request: Request) -> None:
        body = io.BytesIO(b"a=disk")
        form = {"CONTENT_LENGTH": "6", "CONTENT_TYPE": "application/x-www-form-urlencoded", "REQUEST_METHOD": "POST"}
        request = _copy(good_request, {**form, "wsgi.input": body, "webob.is_body_seekable": False})

        with suppress(Unauthenticated, Forbidden):  # a credential may be for one method
            authenticator.identify(request)

        assert body.tell() == 0, "the body was read"
        is_kept = _credential(good_request.environ).items() <= request.environ.items()
        assert is_kept, "the credential was changed, so another node would not get it"

    def test_says_when_it_cannot_check(self, cut_off_authenticator: Authenticator, good_request: Request) -> None:
        with pytest.raises(Unavailable):
            cut_off_authenticator.identify(_copy(good_request))

    def test_threads_can_share_it(self, authenticator: Authenticator, good_request: Request, caller: Caller) -> None:
        start = Barrier(_THREADS)

        def ask(number: int) -> list[Caller | None]:
            request = Request.blank("/v2/images") if number % 2 else good_request
            start.wait()
            return [authenticator.identify(_copy(request)) for _ in range(10)]

        with ThreadPoolExecutor(_THREADS) as pool:
            answers = list(pool.map(ask, range(_THREADS)))

        assert answers == [[None if number % 2 else caller] * 10 for number in range(_THREADS)]
