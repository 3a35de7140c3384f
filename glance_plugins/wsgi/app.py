"""For any WSGI server: `glance_plugins.wsgi.app:application`.

The config is glance-api.conf in $OS_GLANCE_CONFIG_DIR, or else in /etc/glance.
"""

import atexit

from glance_plugins.wsgi.pipeline import make_app
from glance_plugins.wsgi.server.logging import open_configured

_glance = open_configured()
atexit.register(_glance.close)

application = make_app(_glance)
