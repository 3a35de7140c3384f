"""Living in another server's processes: sharing their memory, and starting and ending with them."""

import atexit
import sys
from typing import Any

from glance_core import Budget, Glance, PluginContext
from glance_core.errors import ConfigError
from glance_plugins.wsgi.server.options import DRAIN_OPTS

_UWSGI_MERCY_SECONDS = 60  # its default for worker-reload-mercy, after which it kills a worker
_ROLLBACK_SECONDS = 5
_APACHE_SECONDS = 1  # Apache kills mod_wsgi's processes three seconds after it has told them to stop


def prepare(context: PluginContext) -> None:
    """Check the server's settings, and divide the memory among its processes."""
    uwsgi, mod_wsgi = _hosts()
    if uwsgi and not uwsgi.has_threads:
        raise ConfigError("uWSGI would let no import or job run between requests; set enable-threads = true")
    context.options(DRAIN_OPTS)
    context.shared(Budget).divide(uwsgi.numproc if uwsgi else mod_wsgi.maximum_processes if mod_wsgi else 1)


def attach(glance: Glance) -> None:
    """Start the periodic jobs with each worker, and close the service while the interpreter is still whole.

    Under other servers than uWSGI and mod_wsgi, the jobs wait for a request to the API.
    """
    uwsgi, mod_wsgi = _hosts()
    seconds = glance.context.options(DRAIN_OPTS).graceful_shutdown_timeout or None
    atexit.register(glance.close)
    if uwsgi:
        _attach_to_uwsgi(glance, uwsgi, seconds)
    elif mod_wsgi:
        _attach_to_mod_wsgi(glance, mod_wsgi, seconds)


def _hosts() -> tuple[Any, Any]:
    """Return the modules that uWSGI and mod_wsgi give to an application that runs in them."""
    uwsgi, mod_wsgi = sys.modules.get("uwsgi"), sys.modules.get("mod_wsgi")
    return uwsgi, mod_wsgi if hasattr(mod_wsgi, "maximum_processes") else None  # PyPI's package has the same name


def _attach_to_uwsgi(glance: Glance, uwsgi: Any, seconds: int | None) -> None:
    earlier_after_fork = getattr(uwsgi, "post_fork_hook", lambda: None)
    earlier_at_exit = getattr(uwsgi, "atexit", lambda: None)
    given = uwsgi.opt.get("worker-reload-mercy") or 0
    mercy = int(given[-1] if isinstance(given, list) else given) or _UWSGI_MERCY_SECONDS
    allowed = max(mercy - _ROLLBACK_SECONDS, mercy / 2)

    def after_fork() -> None:
        earlier_after_fork()
        if uwsgi.worker_id():  # and not a mule or the spooler
            glance.keep_recovering()

    def at_exit() -> None:
        glance.close(min(seconds or allowed, allowed))
        earlier_at_exit()

    uwsgi.atexit = at_exit
    if uwsgi.worker_id():  # with lazy-apps, this is a worker already
        glance.keep_recovering()
    else:
        uwsgi.post_fork_hook = after_fork


def _attach_to_mod_wsgi(glance: Glance, mod_wsgi: Any, seconds: int | None) -> None:
    def at_shutdown(event: str, shutdown_reason: str = "", **details: object) -> None:
        glance.close(_APACHE_SECONDS if shutdown_reason in ("", "shutdown_signal") else seconds)

    mod_wsgi.subscribe_shutdown(at_shutdown)
    glance.keep_recovering()
