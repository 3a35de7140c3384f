"""The Images API v2 over HTTP.

`make_app` gives the WSGI application. A plugin in the entry-point group `glance_wsgi.routes` is a factory that
returns more `Route`s; their handlers raise the core's errors and may use the helpers named here. One in
`glance_wsgi.middleware` returns a function that wraps a WSGI application; it runs just inside authentication.
"""

from glance_plugins.wsgi.http.bodies import read_json
from glance_plugins.wsgi.http.queries import Query
from glance_plugins.wsgi.http.responses import json_response
from glance_plugins.wsgi.http.routing import Route
from glance_plugins.wsgi.pipeline import make_app

__all__ = ["Query", "Route", "json_response", "make_app", "read_json"]
