"""The application for any WSGI server: `glance_plugins.wsgi.app:application`.

The config is glance-api.conf in $OS_GLANCE_CONFIG_DIR, or else in /etc/glance.
"""

import atexit

from glance_core import Glance, PluginContext
from glance_plugins.wsgi.pipeline import make_app
from glance_plugins.wsgi.server.logging import set_up_logging

_context = PluginContext.from_config()
set_up_logging(_context)
_glance = Glance(_context)
atexit.register(_glance.close)

application = make_app(_glance)
