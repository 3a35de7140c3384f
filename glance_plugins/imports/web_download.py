"""The `web-download` import method."""

from glance_core import Fetcher, PluginContext, Status
from glance_core.errors import Invalid
from glance_core.ports import Import, Payload, Workspace


class WebDownload:
    starts_from = Status.QUEUED

    def __init__(self, context: PluginContext) -> None:
        self._fetcher = context.shared(Fetcher)

    def check(self, request: Import, /) -> None:
        if "uri" not in request.parameters:
            raise Invalid("web-download needs a uri.")
        self._fetcher.check(request.parameters["uri"])

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        response = self._fetcher.open(str(request.parameters["uri"]))
        response.require_ok()
        return Payload(stream=response, size=response.length)
