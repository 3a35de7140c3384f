"""/v2/metadefs: each handler parses, makes one call and serialises."""

import json
from dataclasses import replace
from urllib.parse import quote

from webob import Request, Response

from glance_core.errors import Invalid, quoted
from glance_plugins.metadefs import entries, namespaces, views
from glance_plugins.metadefs.access import NamespaceAccess
from glance_plugins.metadefs.kinds import OBJECTS, PROPERTIES, TAGS, Kind
from glance_plugins.metadefs.model import Document, NamespaceEntry, Paging
from glance_plugins.metadefs.namespace_rows import Filters
from glance_plugins.metadefs.validation import check_request
from glance_plugins.wsgi import Query, read_json

_YES = ("1", "t", "true", "on", "y", "yes")
_NO = ("", "0", "f", "false", "off", "n", "no")


def list_namespaces(request: Request, access: NamespaceAccess, *, default_limit: int, max_limit: int) -> Response:
    query = Query(request)
    paging = _paging(query)
    limit = min(default_limit if paging.limit is None else paging.limit, max_limit)
    types = query.take("resource_types")
    filters = Filters(
        visibility=_choice(query, "visibility", "public", "private"),
        resource_types=None if types is None else types.split(","),
    )
    found = namespaces.search(access, filters, replace(paging, limit=limit))
    listed = [views.namespace_view(*each) for each in found]
    links = query.links(views.NAMESPACES, listed[-1]["namespace"] if listed and len(listed) == limit else None)
    return _answer({"namespaces": listed, **links, "schema": f"{views.SCHEMAS}/namespaces"})


def create_namespace(request: Request, access: NamespaceAccess) -> Response:
    view = views.new_namespace_view(*namespaces.create(access, _body(request, "namespace")))
    response = _answer(view, 201)
    response.location = f"{views.NAMESPACES}/{quote(view['namespace'], safe=':@')}"
    return response


def show_namespace(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    return _answer(views.namespace_view(*namespaces.get(access, namespace, Query(request).take("resource_type"))))


def update_namespace(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    updated = namespaces.update(access, namespace, _body(request, "namespace settings"))
    return _answer(views.namespace_view(updated, {}))


def delete_namespace(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    namespaces.delete(access, namespace)
    return Response(status=204)


def list_resource_types(request: Request, access: NamespaceAccess) -> Response:
    return _answer({"resource_types": [views.resource_type_view(each) for each in entries.resource_types(access)]})


def list_entries(kind: Kind, request: Request, access: NamespaceAccess, namespace: str) -> Response:
    return _answer({kind.key: views.entries_view(kind, namespace, entries.list_all(access, kind, namespace))})


def list_objects(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    if _paging(Query(request)).limit == 0:  # checked and then ignored: objects come all at once
        raise Invalid("limit must be at least 1.")
    objects = views.entries_view(OBJECTS, namespace, entries.list_all(access, OBJECTS, namespace))
    return _answer({"objects": objects, "schema": "v2/schemas/metadefs/objects"})  # Glance has no leading slash here


def list_tags(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    tags = entries.list_tags(access, namespace, _paging(Query(request)))
    return _answer({"tags": views.entries_view(TAGS, namespace, tags)})


def show_entry(kind: Kind, request: Request, access: NamespaceAccess, namespace: str, name: str) -> Response:
    return _answer(views.entry_view(kind, namespace, entries.get(access, kind, namespace, name)))


def show_property(request: Request, access: NamespaceAccess, namespace: str, name: str) -> Response:
    if resource_type := Query(request).take("resource_type"):
        entry = entries.get_prefixed_property(access, namespace, name, resource_type)
        return _answer(views.entry_view(PROPERTIES, namespace, entry))
    return show_entry(PROPERTIES, request, access, namespace, name)


def create_entry(kind: Kind, request: Request, access: NamespaceAccess, namespace: str) -> Response:
    entry = entries.create(access, kind, namespace, kind.entry(_body(request, kind.name)))
    return _answer(views.entry_view(kind, namespace, entry), 201)


def create_tag(request: Request, access: NamespaceAccess, namespace: str, name: str) -> Response:
    return _answer(
        views.entry_view(TAGS, namespace, entries.create(access, TAGS, namespace, NamespaceEntry(name))), 201
    )


def create_tags(request: Request, access: NamespaceAccess, namespace: str) -> Response:
    tags = [TAGS.entry(tag) for tag in _body(request, "tags")["tags"]]
    added = entries.create_tags(access, namespace, tags, append=_appends(request))
    return _answer({"tags": views.entries_view(TAGS, namespace, added)}, 201)


def update_entry(kind: Kind, request: Request, access: NamespaceAccess, namespace: str, name: str) -> Response:
    entry = entries.update(access, kind, namespace, name, kind.entry(_body(request, kind.name)))
    return _answer(views.entry_view(kind, namespace, entry))


def delete_entry(kind: Kind, request: Request, access: NamespaceAccess, namespace: str, name: str) -> Response:
    entries.delete(access, kind, namespace, name)
    return Response(status=204)


def delete_entries(kind: Kind, request: Request, access: NamespaceAccess, namespace: str) -> Response:
    entries.delete_all(access, kind, namespace)
    return Response(status=204)


def show_schema(schema: Document, request: Request, access: NamespaceAccess) -> Response:
    return _answer(schema)


def _body(request: Request, form: str) -> Document:
    return check_request(form, read_json(request))


def _paging(query: Query) -> Paging:
    query.rest = [pair for pair in query.rest if pair != ("limit", "")]
    limit = query.take_limit()
    if limit is not None and limit < 0:
        raise Invalid("limit must not be negative.")
    return Paging(
        limit=limit,
        marker=query.take("marker"),
        sort_key=query.take("sort_key") or Paging.sort_key,
        sort_dir=_choice(query, "sort_dir", "asc", "desc") or Paging.sort_dir,
    )


def _choice(query: Query, name: str, *choices: str) -> str | None:
    value = query.take(name)
    if value and value not in choices:
        raise Invalid(f"{name} must be {' or '.join(choices)}, not {quoted(value)}.")
    return value


def _appends(request: Request) -> bool:
    # Taking a misspelt yes for no would delete the namespace's tags.
    word = request.headers.get("X-Openstack-Append", "").strip().lower()
    if word not in (*_YES, *_NO):
        raise Invalid(f"X-Openstack-Append must be true or false, not {quoted(word)}.")
    return word in _YES


def _answer(document: Document, status: int = 200) -> Response:
    # Not `json_response`: stored definitions may hold integers and surrogates that its encoder refuses.
    return Response(json.dumps(document).encode(), status, content_type="application/json")
