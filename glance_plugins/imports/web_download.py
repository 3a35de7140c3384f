"""The `web-download` import method."""

from glance_core import Downloader, PluginContext, Status
from glance_core.errors import Invalid
from glance_core.ports import Import, Payload, Workspace


class WebDownload:
    starts_from = Status.QUEUED

    def __init__(self, context: PluginContext) -> None:
        self._downloader = context.shared(Downloader)

    def check(self, request: Import, /) -> None:
        if "uri" not in request.parameters:
            raise Invalid("web-download needs a uri.")
        self._downloader.check(request.parameters["uri"])

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        file = self._downloader.open(str(request.parameters["uri"]), workspace.checkpoint, may_unpack=True)
        return Payload(stream=file, size=file.size, verify=file.verify, watch_unpacked=file.watch_unpacked)
