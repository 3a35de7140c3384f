"""The server's options, for oslo-config-generator."""

from oslo_config import cfg

from glance_plugins.wsgi import deployment, identity, pipeline, server


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [("DEFAULT", [*server.OPTS, *identity.OPTS, *deployment.OPTS]), (pipeline.SECTION, [*pipeline.OPTS])]
