"""/v2/images/{id}/locations and /v2/stores/{store}/{id}."""

from webob import Request, Response

from glance_core import Location, Session
from glance_core.errors import Invalid
from glance_plugins.wsgi.http.bodies import read_json_object
from glance_plugins.wsgi.http.responses import accepted, json_response, no_content


def list_locations(request: Request, session: Session, image_id: str) -> Response:
    return json_response([view(location) for location in session.locations.list(image_id)])


def add(request: Request, session: Session, image_id: str) -> Response:
    document = read_json_object(request)
    claimed = document.get("validation_data", {})
    if "url" not in document or not isinstance(claimed, dict) or claimed.keys() - {"os_hash_algo", "os_hash_value"}:
        raise Invalid('The body needs "url", and may have "validation_data" with os_hash_algo and os_hash_value.')
    session.locations.add(image_id, document["url"], **claimed)
    return accepted()


def remove(request: Request, session: Session, store_id: str, image_id: str) -> Response:
    session.locations.remove(image_id, store_id)
    return no_content()


def view(location: Location) -> dict[str, object]:
    return {"url": location.url, "metadata": dict(location.metadata)}
