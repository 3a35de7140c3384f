"""The application for any WSGI server: `glance_plugins.wsgi.app:application`.

The config is glance-api.conf in $OS_GLANCE_CONFIG_DIR, or else in /etc/glance.
"""

import atexit
import sys

from glance_core import Budget, Glance, PluginContext
from glance_plugins.wsgi.pipeline import make_app
from glance_plugins.wsgi.server.capacity import raise_descriptor_limit
from glance_plugins.wsgi.server.logging import set_up_logging

raise_descriptor_limit()
_context = PluginContext.from_config()
set_up_logging(_context)
_context.shared(Budget).divide(getattr(sys.modules.get("uwsgi"), "numproc", 1))
_glance = Glance(_context)
atexit.register(_glance.close)

application = make_app(_glance)
