"""The server's options, for oslo-config-generator."""

from oslo_config import cfg

from glance_plugins.wsgi import pipeline
from glance_plugins.wsgi.auth import headers
from glance_plugins.wsgi.server import gunicorn
from glance_plugins.wsgi.v2 import site


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [("DEFAULT", [*gunicorn.OPTS, *headers.OPTS, *site.OPTS]), (pipeline.SECTION, [*pipeline.OPTS])]
