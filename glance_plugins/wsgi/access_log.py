"""The `access_log` hook: a line in the log for each request to the API, with the reason of a refusal."""

import logging

from glance_core import PluginContext
from glance_core.ports import AnsweredRequest, hookimpl
from glance_plugins.wsgi.exchange import UNEXPECTED
from glance_plugins.wsgi.middleware.reporting import ApiRequest

LOG = logging.getLogger(__name__)


class AccessLog:
    def __init__(self, context: PluginContext) -> None:
        pass

    @hookimpl
    def on_request(self, request: AnsweredRequest) -> None:
        level = logging.ERROR if request.status >= 500 else logging.INFO
        if isinstance(request, ApiRequest) and LOG.isEnabledFor(level):
            # An unexpected error has its traceback just above. oslo.log adds the request's ids.
            reason = f": {request.error}" if request.error and not request.error.startswith(UNEXPECTED) else ""
            LOG.log(
                level, "%s %s %d in %.3f s%s", request.method, request.path, request.status, request.seconds, reason
            )
