"""The application for any WSGI server: `glance_plugins.wsgi.app:application`.

The config is glance-api.conf in $OS_GLANCE_CONFIG_DIR, or else in /etc/glance.
"""

import atexit
import sys
from typing import Any

from glance_core import Budget, Glance, PluginContext
from glance_plugins.logs import set_up_logging
from glance_plugins.wsgi.pipeline import make_app
from glance_plugins.wsgi.server.capacity import raise_descriptor_limit, return_freed_memory


def _run_jobs_in_each_worker(glance: Glance, uwsgi: Any) -> None:
    """Start the periodic jobs with each of uWSGI's workers. Under other servers they wait for a request to the API."""
    earlier_hook = getattr(uwsgi, "post_fork_hook", lambda: None)

    def after_fork() -> None:
        earlier_hook()
        if uwsgi.worker_id():  # and not a mule or the spooler
            glance.keep_recovering()

    if uwsgi.worker_id():  # with lazy-apps, this is a worker already
        glance.keep_recovering()
    else:
        uwsgi.post_fork_hook = after_fork


raise_descriptor_limit()
return_freed_memory()
_context = PluginContext.from_config()
set_up_logging(_context)
_context.shared(Budget).divide(getattr(sys.modules.get("uwsgi"), "numproc", 1))
_glance = Glance(_context)
atexit.register(_glance.close)

application = make_app(_glance)

if "uwsgi" in sys.modules:
    _run_jobs_in_each_worker(_glance, sys.modules["uwsgi"])
