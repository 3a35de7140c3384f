"""One import's session with a repository: logging in, and fetching manifests."""

import base64
import hashlib
import json
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from glance_core import Fetched, Fetcher
from glance_core.errors import Invalid, Unavailable
from glance_oci_download.reference import DIGEST

MAX_DOCUMENT_BYTES = 4 << 20  # the least that the distribution specification asks clients to take
MEDIA_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
TOKEN_SECONDS = 30  # a token lasts for 60 at least
_PARAMETER = re.compile(r'(\w{1,20})=(?:"([^"]{0,2000})"|([^\s,"]{1,2000}))')


class Registry:
    def __init__(
        self, fetcher: Fetcher, url: str, repository: str, login: tuple[str, str] | None, checkpoint: Callable[[], None]
    ) -> None:
        self._fetcher, self._url, self._repository, self._checkpoint = fetcher, url, repository, checkpoint
        self._basic = {"Authorization": "Basic " + base64.b64encode(":".join(login).encode()).decode()} if login else {}
        self._challenge = self._token = ""
        self._token_until = 0.0

    def manifest(self, version: str) -> tuple[str, dict[str, Any]]:
        """Return the digest and content of a manifest or index, by tag or digest."""
        response = self._get_manifest(version)
        # The storage that a registry redirects to may not ask for the user's password.
        if response.status == 401 and not self._challenge and response.host.strip("[]") == urlsplit(self._url).hostname:
            response.close()
            self._challenge = response.headers.get("WWW-Authenticate", "")
            response = self._get_manifest(version)
        text = self._body(response, f"The manifest of {self._repository} at {version}")

        promised = version if DIGEST.fullmatch(version) else response.headers.get("Docker-Content-Digest", "")
        algorithm = promised.partition(":")[0] if DIGEST.fullmatch(promised) else None
        digest = f"{algorithm or 'sha256'}:{hashlib.new(algorithm or 'sha256', text).hexdigest()}"
        if algorithm and digest != promised:
            raise Invalid(f"The manifest's digest is {digest}, but {promised} was expected.")
        return digest, _json_object(text, "The manifest")

    def authorization(self) -> dict[str, str]:
        """Return the header that answers the registry's challenge, with a new token if the last is old."""
        if not re.search(r"(^|,)\s?bearer\s", self._challenge, re.IGNORECASE):
            return self._basic if self._challenge else {}
        if time.monotonic() >= self._token_until:
            self._token, self._token_until = self._new_token(), time.monotonic() + TOKEN_SECONDS
        return {"Authorization": f"Bearer {self._token}"}

    def _get_manifest(self, version: str) -> Fetched:
        url, accept = f"{self._url}/manifests/{version}", {"Accept": ", ".join(MEDIA_TYPES)}
        return self._fetcher.open(url, headers=accept, secret_headers=self.authorization())

    def _new_token(self) -> str:
        bearer = self._challenge[self._challenge.lower().index("bearer") :]
        offered = {name.lower(): quoted or bare for name, quoted, bare in reversed(_PARAMETER.findall(bearer))}
        realm = offered.get("realm", "")
        if not realm.startswith(("https://", f"{urlsplit(self._url).scheme}://")):
            raise Invalid("The registry names no token service, or one without TLS.")
        # Our own scope: whatever the registry asks for, the token need only read this repository.
        query = {"service": offered.get("service"), "scope": f"repository:{self._repository}:pull"}
        url = realm + ("&" if "?" in realm else "?") + urlencode({name: each for name, each in query.items() if each})
        answer = _json_object(self._body(self._fetcher.open(url, secret_headers=self._basic), "A token"), "The token")
        token = answer.get("token") or answer.get("access_token")
        if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
            raise Invalid("The registry's token service sent no token.")
        return token

    def _body(self, response: Fetched, what: str) -> bytes:
        with closing(response):
            if response.status in (401, 403):
                advice = "check the username and password" if self._basic else "it may need a username and password"
                raise Invalid(f"{what} was refused by {response.host}; {advice}.")
            if response.status == 404:
                raise Invalid(f"{what} was not found on {response.host}.")
            try:
                response.require_ok()
            except Unavailable as error:
                raise Unavailable(f"{what} cannot be fetched: {error}") from None
            body = bytearray()
            while piece := response.read(1 << 16):
                self._checkpoint()
                body += piece
                if len(body) > MAX_DOCUMENT_BYTES:
                    raise Invalid(f"{what} is larger than {MAX_DOCUMENT_BYTES >> 20} MiB.")
        return bytes(body)


def _json_object(text: bytes, what: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text), dict):
            return document
    raise Invalid(f"{what} is not a JSON object.")
