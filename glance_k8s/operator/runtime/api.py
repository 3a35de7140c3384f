"""The API server in plain JSON, through the official client."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import urllib3
from kubernetes import client, config

from glance_k8s.operator.model import API_VERSION, OPERATOR, OWNED, Object, name_of

_KINDS = {
    **OWNED,
    "Glance": (API_VERSION, "glances"),
    "Event": ("v1", "events"),
    "Lease": ("coordination.k8s.io/v1", "leases"),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"),
}
_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata{{}};g=meta.k8s.io;v=v1"
_WATCH_SECONDS = 300


class ApiError(Exception):
    """The API server's refusal; or, with the status 0, its failure to answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    """A client of the API server. A namespace of None is every namespace, or none for a kind that has none."""

    def __init__(self, *, seconds: float = 30) -> None:
        settings = client.Configuration()
        config.load_incluster_config(client_configuration=settings)  # type: ignore[no-untyped-call]
        settings.retries = False  # the callers try again, from what is true by then
        settings.connection_pool_maxsize = 100  # each watch holds one
        self._client, self._seconds = client.ApiClient(settings), seconds

    def get(self, kind: str, namespace: str | None, name: str) -> Object | None:
        try:
            return self._call("GET", _path(kind, namespace, name))
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def items(self, kind: str, namespace: str | None, labels: str) -> list[Object]:
        listing = self._call("GET", _path(kind, namespace), query={"labelSelector": labels})
        return [{"apiVersion": _KINDS[kind][0], "kind": kind, **item} for item in listing["items"]]

    def create(self, thing: Object) -> Object:
        return self._call("POST", _path(thing["kind"], thing["metadata"].get("namespace")), thing)

    def replace(self, thing: Object, subresource: str = "") -> Object:
        """Replace an object. The server refuses with 409 if it has changed since it was read."""
        return self._call("PUT", _path_of(thing) + subresource, thing)

    def apply(self, thing: Object) -> None:
        query = {"fieldManager": OPERATOR, "force": "true"}
        self._call("PATCH", _path_of(thing), thing, query, {"Content-Type": "application/apply-patch+yaml"})

    def delete(self, thing: Object) -> None:
        """Delete an object, if it is still there."""
        # A Job stays until its Pods have ended; with no policy, they would be left running.
        policy = "Foreground" if thing["kind"] == "Job" else "Background"
        options = {"propagationPolicy": policy, "preconditions": {"uid": thing["metadata"]["uid"]}}
        try:
            self._call("DELETE", _path_of(thing), options)
        except ApiError as error:
            if error.status != 404:
                raise

    def follow(self, kind: str, namespace: str | None, labels: str) -> Iterator[Object | None]:
        """Yield the metadata of every object, then None, then that of each change until the watch expires."""
        path, query = _path(kind, namespace), {"labelSelector": labels}
        listing = self._call("GET", path, None, query, {"Accept": _METADATA.format("List")})
        yield from (item["metadata"] for item in listing["items"] or ())
        yield None
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        query["resourceVersion"] = listing["metadata"]["resourceVersion"]
        while True:
            response = self._open("GET", path, None, query, {"Accept": _METADATA.format("")}, _WATCH_SECONDS + 30)
            try:
                for change in map(json.loads, response):
                    if change["type"] == "ERROR":
                        return
                    query["resourceVersion"] = change["object"]["metadata"]["resourceVersion"]
                    if change["type"] != "BOOKMARK":
                        yield change["object"]["metadata"]
            except (urllib3.exceptions.HTTPError, ValueError) as error:
                raise ApiError(0, f"the watch broke off: {error}") from None
            finally:
                response.close()

    def _call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        response = self._open(method, path, body, query or {}, headers or {}, self._seconds)
        try:
            answer: Object = json.loads(response.data)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise ApiError(0, f"the API server's answer broke off: {type(error).__name__}") from None
        return answer

    def _open(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        seconds: float,
    ) -> Any:
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": _JSON, "Content-Type": _JSON, **headers},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = self._client.call_api(*request, _request_timeout=(min(seconds, 10), seconds)).response
            if response.status < 300:
                return response
            message = response.data.decode(errors="replace")
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            raise ApiError(0, f"the API server did not answer: {error}") from None
        with suppress(ValueError, KeyError, TypeError):  # not every refusal is JSON
            message = json.loads(message)["message"]
        raise ApiError(response.status, message[:1000])


def _path(kind: str, namespace: str | None, name: str = "") -> str:
    version, plural = _KINDS[kind]
    parts = ["api" if version == "v1" else "apis", version, namespace and f"namespaces/{namespace}", plural, name]
    return "/" + "/".join(filter(None, parts))


def _path_of(thing: Object) -> str:
    return _path(thing["kind"], thing["metadata"].get("namespace"), name_of(thing))
