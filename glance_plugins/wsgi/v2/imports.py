"""/v2/images/{id}/stage, /import and /actions/cancel-import."""

import orjson
from webob import Request, Response

from glance_core import Session
from glance_core.errors import Invalid
from glance_plugins.wsgi.http.bodies import Body, read_json_object
from glance_plugins.wsgi.http.responses import accepted, no_content
from glance_plugins.wsgi.v2 import transfer_headers
from glance_plugins.wsgi.v2.forwarding import forward, other_node


def stage(request: Request, session: Session, image_id: str) -> Response:
    transfer_headers.require_octets(request)
    size, digests = transfer_headers.declared_size(request), transfer_headers.declared_digests(request)
    session.imports.stage(image_id, Body.of(request.environ), size=size, digests=digests)
    return no_content()


def start(request: Request, session: Session, image_id: str) -> Response:
    document = read_json_object(request)
    method = document.get("method")
    if not isinstance(method, dict) or "name" not in method:
        raise Invalid('The body needs "method", an object with a "name".')
    options = {name: document.get(name) for name in ("stores", "all_stores", "all_stores_must_succeed")}
    if (store := request.headers.get("X-Image-Meta-Store")) is not None:
        if options["stores"] is not None:
            raise Invalid("Name the stores either in the body or in X-Image-Meta-Store.")
        options["stores"] = [store]
    if node := other_node(request, session, image_id, method=method["name"]):
        return forward(request, node, orjson.dumps(document))
    session.imports.start(image_id, method["name"], method, recorded_as=document, **options)
    return accepted()


def cancel(request: Request, session: Session, image_id: str) -> Response:
    session.imports.cancel(image_id)
    return no_content()
