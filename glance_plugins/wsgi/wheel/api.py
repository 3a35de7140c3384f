"""The application under the name that Glance's deployments know: `glance.wsgi.api:application`."""

from glance_plugins.wsgi.app import application

__all__ = ["application"]
