"""The server's options, for oslo-config-generator."""

from oslo_config import cfg

from glance_plugins.wsgi import pipeline
from glance_plugins.wsgi.auth import headers as identity
from glance_plugins.wsgi.server import gunicorn as server
from glance_plugins.wsgi.v2 import site as deployment


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [("DEFAULT", [*server.OPTS, *identity.OPTS, *deployment.OPTS]), (pipeline.SECTION, [*pipeline.OPTS])]
