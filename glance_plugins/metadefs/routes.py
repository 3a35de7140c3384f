"""Every route of the plugin."""

from collections.abc import Callable
from functools import partial

from webob import Request, Response

from glance_core import PluginContext, Session
from glance_plugins.metadefs import handlers, schemas
from glance_plugins.metadefs.access import NamespaceAccess
from glance_plugins.metadefs.kinds import ASSOCIATIONS, OBJECTS, PROPERTIES, TAGS
from glance_plugins.metadefs.storage import MetadefStorage
from glance_plugins.metadefs.views import NAMESPACES, SCHEMAS
from glance_plugins.wsgi import Route

_NAMESPACE = NAMESPACES + "/{namespace}"
_TYPES, _PROPERTIES, _OBJECTS, _TAGS = (
    f"{_NAMESPACE}/{part}" for part in ("resource_types", "properties", "objects", "tags")
)
_ONE = "/{name}"


def routes(context: PluginContext) -> list[Route]:
    storage = context.shared(MetadefStorage)
    settings = context.settings
    list_namespaces = partial(
        handlers.list_namespaces, default_limit=settings.limit_param_default, max_limit=settings.api_limit_max
    )

    def route(
        method: str, path: str, handler: Callable[..., Response], *leading: object, bodiless: bool = False
    ) -> Route:
        def handle(request: Request, session: Session, **names: str) -> Response:
            return handler(*leading, request, NamespaceAccess(storage, session), **names)

        return Route(method, path, handle, rejects_body=bodiless)

    bodiless = partial(route, bodiless=True)
    return [
        route("GET", NAMESPACES, list_namespaces),
        route("POST", NAMESPACES, handlers.create_namespace),
        bodiless("GET", _NAMESPACE, handlers.show_namespace),
        route("PUT", _NAMESPACE, handlers.update_namespace),
        bodiless("DELETE", _NAMESPACE, handlers.delete_namespace),
        bodiless("GET", "/v2/metadefs/resource_types", handlers.list_resource_types),
        bodiless("GET", _TYPES, handlers.list_entries, ASSOCIATIONS),
        route("POST", _TYPES, handlers.create_entry, ASSOCIATIONS),
        bodiless("DELETE", _TYPES + _ONE, handlers.delete_entry, ASSOCIATIONS),
        bodiless("GET", _PROPERTIES, handlers.list_entries, PROPERTIES),
        route("POST", _PROPERTIES, handlers.create_entry, PROPERTIES),
        route("DELETE", _PROPERTIES, handlers.delete_entries, PROPERTIES),
        route("GET", _PROPERTIES + _ONE, handlers.show_property),
        route("PUT", _PROPERTIES + _ONE, handlers.update_entry, PROPERTIES),
        route("DELETE", _PROPERTIES + _ONE, handlers.delete_entry, PROPERTIES),
        route("GET", _OBJECTS, handlers.list_objects),
        route("POST", _OBJECTS, handlers.create_entry, OBJECTS),
        route("DELETE", _OBJECTS, handlers.delete_entries, OBJECTS),
        bodiless("GET", _OBJECTS + _ONE, handlers.show_entry, OBJECTS),
        route("PUT", _OBJECTS + _ONE, handlers.update_entry, OBJECTS),
        bodiless("DELETE", _OBJECTS + _ONE, handlers.delete_entry, OBJECTS),
        route("GET", _TAGS, handlers.list_tags),
        route("POST", _TAGS, handlers.create_tags),
        route("DELETE", _TAGS, handlers.delete_entries, TAGS),
        bodiless("GET", _TAGS + _ONE, handlers.show_entry, TAGS),
        bodiless("POST", _TAGS + _ONE, handlers.create_tag),
        route("PUT", _TAGS + _ONE, handlers.update_entry, TAGS),
        bodiless("DELETE", _TAGS + _ONE, handlers.delete_entry, TAGS),
        *(
            bodiless("GET", f"{SCHEMAS}/{name}", handlers.show_schema, schema)
            for name, schema in schemas.DOCUMENTS.items()
        ),
    ]
