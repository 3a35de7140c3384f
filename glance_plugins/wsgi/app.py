"""The application for any WSGI server: `glance_plugins.wsgi.app:application`.

The config is glance-api.conf in $OS_GLANCE_CONFIG_DIR, or else in /etc/glance. As in Glance, the arguments of the
process are not read: they are the WSGI server's.
"""

from glance_core import Glance, PluginContext
from glance_plugins.logs import set_up_logging
from glance_plugins.wsgi.pipeline import make_app
from glance_plugins.wsgi.server import hosts
from glance_plugins.wsgi.server.capacity import raise_descriptor_limit, return_freed_memory

raise_descriptor_limit()
return_freed_memory()
_context = PluginContext.from_config()
set_up_logging(_context)
hosts.prepare(_context)
_glance = Glance(_context)
try:
    application = make_app(_glance)
except BaseException:
    _glance.close()  # mod_wsgi tries again at each request
    raise
hosts.attach(_glance)
