"""Passing a request on to the node that holds an image's staged data."""

from urllib.parse import quote

import urllib3
from webob import Request, Response

from glance_core import Session
from glance_plugins.wsgi.auth.headers import IDENTITY_KEYS
from glance_plugins.wsgi.http.responses import HttpError

TIMEOUT = urllib3.Timeout(connect=10, read=60)

_FORWARDED_HEADER = "X-Glance-Forwarded"
_OTHER_KEYS = ("HTTP_ACCEPT", "HTTP_X_IMAGE_META_STORE", "HTTP_X_OPENSTACK_REQUEST_ID")


class NodeUnreachable(HttpError):
    """The node that a request was forwarded to did not answer."""


def other_node(request: Request, session: Session, image_id: str, *, method: str | None = None) -> str | None:
    """Return the node to which a delete, or an import by `method`, must be forwarded, if any."""
    node = session.imports.node_of(image_id, method=method)
    # Forward to a node once at most, so that a wrong worker_self_reference_url cannot make a loop.
    return None if node == request.headers.get(_FORWARDED_HEADER) else node


def forward(request: Request, node: str, body: bytes | None = None) -> Response:
    """Send the request to another node, with the caller's identity, and return that node's response."""
    # The token is safe to send: the URL comes from that node's config, not from a user, and no redirect is followed.
    environ = request.environ
    headers = {key[5:].replace("_", "-"): environ[key] for key in (*IDENTITY_KEYS, *_OTHER_KEYS) if environ.get(key)}
    headers[_FORWARDED_HEADER] = node
    url = node.rstrip("/") + quote(request.environ["PATH_INFO"], encoding="latin-1")
    try:
        with urllib3.PoolManager(timeout=TIMEOUT, retries=False) as pool:
            answer = pool.request(request.method, url, body=body, headers=headers, redirect=False)
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        failure = NodeUnreachable(504, "The node that holds this image's staged data cannot be reached.")
        failure.add_note(f"{node}: {type(error).__name__}")
        raise failure from None
    kept = [(name, answer.headers[name]) for name in ("Content-Type",) if name in answer.headers and answer.data]
    return Response(status=answer.status, headerlist=kept, body=answer.data)
