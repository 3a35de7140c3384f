"""/v2/images: records, tags and actions."""

from contextlib import suppress

from webob import Request, Response

from glance_core import Image, Session
from glance_core.errors import Invalid
from glance_plugins.wsgi.http.bodies import read_json_object
from glance_plugins.wsgi.http.queries import Query
from glance_plugins.wsgi.http.responses import created, json_response, no_content
from glance_plugins.wsgi.v2 import locations
from glance_plugins.wsgi.v2.forwarding import NodeUnreachable, forward, other_node
from glance_plugins.wsgi.v2.image_patch import parse_patch
from glance_plugins.wsgi.v2.image_query import parse_listing
from glance_plugins.wsgi.v2.site import SITE_KEY, Site

_INTERNAL_PROPERTIES = ("os_glance_stage_host", "os_glance_hash_op_host")


def list_images(site: Site, request: Request, session: Session) -> Response:
    query = Query(request)
    filters, arguments = parse_listing(query)
    page = session.images.page(*filters, **arguments)
    views = [view(site, image) for image in page.items]
    return json_response(
        {"images": views, "schema": "/v2/schemas/images", **query.links("/v2/images", page.next_marker)}
    )


def create(site: Site, request: Request, session: Session) -> Response:
    document, schema = read_json_object(request), site.image_schema
    schema.check_required(document)
    if document.get("id", "") is None:
        raise Invalid("id must be a UUID, or be left out.")
    fields = {name: value for name, value in document.items() if name in schema.field_names}
    properties = {name: schema.property_value(name, value) for name, value in document.items() if name not in fields}
    image = session.images.create(properties=properties, **fields)
    response = created(request, view(site, image), f"/v2/images/{image.id}")
    offers = {
        "OpenStack-image-import-methods": site.import_methods,
        "OpenStack-image-store-ids": site.store_ids,
    }
    response.headerlist.extend((header, ",".join(names)) for header, names in offers.items() if names)
    return response


def show(site: Site, request: Request, session: Session, image_id: str) -> Response:
    return json_response(view(site, session.images.get(image_id)))


def patch(site: Site, request: Request, session: Session, image_id: str) -> Response:
    return json_response(view(site, session.images.edit(image_id, parse_patch(request, site.image_schema))))


def delete(request: Request, session: Session, image_id: str) -> Response:
    if node := other_node(request, session, image_id):
        # If that node is down or replaced, the image goes all the same, and its staged file stays behind there.
        with suppress(NodeUnreachable):
            if (answer := forward(request, node)).status_code == 204:
                return answer
    session.images.delete(image_id)
    return no_content()


def add_tag(request: Request, session: Session, image_id: str, tag: str) -> Response:
    session.images.add_tag(image_id, tag)
    return no_content()


def remove_tag(request: Request, session: Session, image_id: str, tag: str) -> Response:
    session.images.remove_tag(image_id, tag)
    return no_content()


def deactivate(request: Request, session: Session, image_id: str) -> Response:
    session.images.deactivate(image_id)
    return no_content()


def reactivate(request: Request, session: Session, image_id: str) -> Response:
    session.images.reactivate(image_id)
    return no_content()


def image_view(request: Request, image: Image) -> dict[str, object]:
    """Return an image as GET /v2/images/{id} shows it, for `json_response`. `request` is the handler's."""
    return view(request.environ[SITE_KEY], image)


def view(site: Site, image: Image) -> dict[str, object]:
    """Return an image as the API shows it."""
    document: dict[str, object] = dict(image.properties)
    for name in _INTERNAL_PROPERTIES:
        document.pop(name, None)
    for name in site.image_schema.non_text & document.keys():
        document[name] = site.image_schema.shown_value(name, image.properties[name])
    if None in document.values():  # clients check the image against its schema, which asks for strings
        document |= {
            name: "" for name, value in document.items() if value is None and name not in site.image_schema.custom
        }
    document |= {
        "id": image.id,
        "name": image.name,
        "status": image.status,
        "owner": image.owner,
        "visibility": image.visibility,
        "protected": image.protected,
        "os_hidden": image.os_hidden,
        "disk_format": image.disk_format,
        "container_format": image.container_format,
        "min_disk": image.min_disk,
        "min_ram": image.min_ram,
        "size": image.size,
        "virtual_size": image.virtual_size,
        "checksum": image.checksum,
        "os_hash_algo": image.os_hash_algo,
        "os_hash_value": image.os_hash_value,
        "created_at": image.created_at,
        "updated_at": image.updated_at,
        "tags": sorted(image.tags),
        "self": f"/v2/images/{image.id}",
        "file": f"/v2/images/{image.id}/file",
        "schema": "/v2/schemas/image",
    }
    if site.shows_locations:
        document["locations"] = [locations.view(each) for each in image.locations]
    if site.shows_direct_url and image.locations:
        document["direct_url"] = image.locations[0].url
    if site.store_ids and (stores := [store for each in image.locations if (store := each.store)]):
        document["stores"] = ",".join(stores)
    return document
