"""The `robots` route: /robots.txt asks web crawlers to keep out, since a site may serve public images to anyone."""

from webob import Request, Response

from glance_core import PluginContext, Session
from glance_plugins.wsgi import Route


def routes(context: PluginContext) -> list[Route]:
    return [Route("GET", "/robots.txt", keep_out, anonymous=True)]


def keep_out(request: Request, session: Session) -> Response:
    return Response("User-agent: *\nDisallow: /\n", content_type="text/plain")
