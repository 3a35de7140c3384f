"""Requests to the image service, with the login, endpoint and TLS settings of the `openstack` command."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from osc_lib.exceptions import CommandError

from glance_plugins.osc.terminal import printable

_LONGEST_MESSAGE = 2000


class Refused(CommandError):
    """The server answered with an error. Its message is one printable line."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ImageService:
    """Paths are what follows /v2."""

    def __init__(self, clients: Any) -> None:
        self._proxy = clients.image
        # With a bare token the client discovers no version, and the endpoint is as the user wrote it.
        self._root = re.sub(r"(/v2(\.\d+)?)?/*$", "", self._proxy.get_endpoint(), count=1) + "/v2"

    def call(self, method: str, path: str, query: Mapping[str, object], body: object = None) -> dict[str, Any]:
        """Return the answer's document. Parameters that are None are left out."""
        response = self._proxy.request(
            self._root + path,
            method,
            params={name: value for name, value in query.items() if value is not None},
            json=body,
            headers={"Accept": "application/json"},
            raise_exc=False,
            skip_cache=True,
        )
        status = response.status_code
        try:
            document = {} if status == 204 else response.json()
        except ValueError:
            document = None
        if status >= 300:
            raise Refused(status, f"{printable(_message(response, document))} (HTTP {status})")
        if not isinstance(document, dict):
            raise CommandError(f"The answer is not from an image service: HTTP {status}, with no JSON object.")
        return document

    def items(self, path: str, key: str, query: Mapping[str, object]) -> Iterator[dict[str, Any]]:
        """Yield the items of every page of a listing."""
        while True:
            page = self.call("GET", path, query)
            if key not in page:
                raise CommandError(f"The answer is not from an image service: it has no {key}.")
            yield from page[key]
            # The link itself lacks the prefix under which a proxy may have mounted the API.
            if not (markers := parse_qs(urlsplit(page.get("next") or "").query).get("marker")):
                return
            query = {**query, "marker": markers[-1]}


def _message(response: Any, document: object) -> str:
    match document:
        case {"message": str(text)} | {"error": {"message": str(text)}}:  # the second is Keystone's form
            text = re.sub(r"<br /><br />(?=\n)", " ", text)
        case _:
            is_text = response.headers.get("Content-Type", "").startswith("text/plain")
            text = response.text if is_text else ""
    return " ".join(text.split())[:_LONGEST_MESSAGE] or str(response.reason or "The request failed.")
