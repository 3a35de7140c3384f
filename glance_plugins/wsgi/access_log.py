"""The `access_log` hook: a line in the log for each request to the API, once its answer has been sent."""

import logging

from glance_core import PluginContext, get_logger
from glance_core.ports import AnsweredRequest, hookimpl
from glance_plugins.wsgi.exchange import UNEXPECTED
from glance_plugins.wsgi.middleware.reporting import ApiRequest

LOG = get_logger(__name__)

_LINE = '%s %s %s%s %d in %.3f s, received %d, sent %d, agent "%s"%s'


class AccessLog:
    def __init__(self, context: PluginContext) -> None:
        pass

    @hookimpl
    def on_request_end(self, request: AnsweredRequest) -> None:
        level = logging.ERROR if request.status >= 500 else logging.INFO
        if not (isinstance(request, ApiRequest) and LOG.isEnabledFor(level)):
            return
        # An unexpected error has its traceback just above. oslo.log adds the request's ids.
        error = request.error if request.error and not request.error.startswith(UNEXPECTED) else None
        agent = (request.user_agent or "-").replace("\\", "\\\\").replace('"', r"\x22")
        LOG.log(
            level,
            _LINE,
            *(_tamed(request.client or "-", 64), _tamed(request.method, 32), _tamed(request.path, 500)),
            f"?{_tamed(request.query, 500)}" if request.query else "",
            *(request.status, request.seconds, request.bytes_received, request.bytes_sent),
            _tamed(agent, 200),
            f": {_tamed(error, 2000)}" if error else "",
        )


def _tamed(text: str, longest: int) -> str:
    """Escape what could end the line or drive a terminal, and cut the text short."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[: longest + 1])
    return text if len(text) <= longest else f"{text[:longest]}..."
