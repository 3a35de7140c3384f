"""The `glance-download` import method: an image of another region, read with the caller's token."""

import json
import re
from contextlib import closing
from typing import Any

from oslo_config import cfg, types

from glance_core import Downloader, PluginContext, RemoteFile, Status
from glance_core.errors import Invalid, Unavailable, quoted
from glance_core.ports import Import, Payload, Workspace

SECTION = "glance_download_properties"
OPTS = [
    cfg.ListOpt(
        "extra_properties",
        item_type=types.String(quotes=True),
        bounds=True,
        default=["hw_", "trait:", "os_distro", "os_secure_boot", "os_type"],
        help="The remote image's properties whose names start with one of these are copied.",
    )
]
MAX_RECORD_BYTES = 10 << 20


class GlanceDownload:
    starts_from = Status.QUEUED

    def __init__(self, context: PluginContext) -> None:
        self._downloader = context.shared(Downloader)
        self._prefixes = tuple(context.options(OPTS, SECTION).extra_properties)

    def check(self, request: Import, /) -> None:
        if not isinstance(request.parameters.get("glance_region"), str):
            raise Invalid("glance-download needs a glance_region.")
        if not re.fullmatch("[0-9a-fA-F-]{32,36}", str(request.parameters.get("glance_image_id"))):
            raise Invalid("Remote image id does not look like a UUID; check glance_image_id.")  # as Tempest expects

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        url = f"{_endpoint(request)}/v2/images/{request.parameters['glance_image_id']}"
        with closing(self._get(url, request, workspace)) as response:
            record = _record(response)
        if record.get("status") != "active" or not isinstance(record.get("size"), int):
            raise Invalid("The remote image is not active, or has no size.")
        file = self._get(f"{url}/file", request, workspace, record.get("checksum"))
        return Payload(
            stream=file,
            verify=file.verify,
            size=record["size"],
            disk_format=record.get("disk_format"),
            container_format=record.get("container_format"),
            properties={
                name: value
                for name, value in record.items()
                if name.startswith(self._prefixes) and isinstance(value, str) and not name.startswith("os_glance")
            },
        )

    def _get(self, url: str, request: Import, workspace: Workspace, checksum: object = None) -> RemoteFile:
        return self._downloader.open(
            url,
            workspace.checkpoint,
            digests={"md5": checksum} if isinstance(checksum, str) else None,
            secret_headers={"X-Auth-Token": request.caller.token} if request.caller.token else None,
            allow_private=True,
        )


def _endpoint(request: Import) -> str:
    """Return the other region's image endpoint from the caller's service catalog."""
    # Only the catalog says where the token goes; the user merely picks an entry.
    region = str(request.parameters["glance_region"]).lower()
    key = f"{request.parameters.get('glance_service_interface', 'public')}URL"
    try:
        services = [each for each in json.loads(request.caller.service_catalog or "[]") if each["type"] == "image"]
        for endpoint in (endpoint for service in services for endpoint in service["endpoints"]):
            if str(endpoint.get("region")).lower() == region and endpoint.get(key):
                return str(endpoint[key]).rstrip("/").removesuffix("/v2")
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Invalid("The caller's service catalog is malformed.") from None
    raise Invalid(f"The caller's service catalog has no image endpoint ({quoted(key)}) in region {quoted(region)}.")


def _record(response: RemoteFile) -> dict[str, Any]:
    text = bytearray()
    while len(text) <= MAX_RECORD_BYTES and (piece := response.read(1 << 16)):
        text += piece
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise Unavailable(f"{response.host} did not answer with an image's record.")
    return record
