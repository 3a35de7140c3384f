"""The source `coreos`: one disk of a CoreOS stream."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from glance_core import Downloader, PluginContext, url_beside
from glance_core.errors import Invalid
from glance_plugins.families import Published
from glance_plugins.sources import json_feed
from glance_plugins.sources.feed import MIB, Feed
from glance_plugins.sources.names import escaped
from glance_plugins.sources.settings import address, refuse_unknown, text

MAX_FEED_BYTES = 4 * MIB
FOLDER = "/streams/"
DISK_FORMATS = ("qcow2", "raw", "vmdk", "vhd", "vhdx", "iso")


class CoreOS:
    def __init__(self, context: PluginContext) -> None:
        self._downloader = context.shared(Downloader)

    def check(self, settings: Mapping[str, object], /) -> None:
        self._parsed(settings)[0].check()

    def latest(self, settings: Mapping[str, object], checkpoint: Callable[[], None], /) -> Published:
        feed, artifact, packing, original = self._parsed(settings)
        data = json_feed.document(feed.read(MAX_FEED_BYTES, checkpoint))
        disk = [*artifact, "formats", packing, "disk"]
        return Published(
            url=feed.checked(_disk_url(feed.url, json_feed.part(data, [*disk, "location"], str), original)),
            algorithm="sha256",
            digest=json_feed.checked_sha256(json_feed.part(data, [*disk, "sha256"], str)),
            version=json_feed.checked_version(json_feed.part(data, [*artifact, "release"], str)),
            disk_format=next((each for each in packing.split(".") if each in DISK_FORMATS), None),
        )

    def _parsed(self, settings: Mapping[str, object]) -> tuple[Feed, list[str], str, str]:
        if settings.get("keys") is not None or settings.get("signature") is not None:
            raise Invalid("A CoreOS stream is not signed, so this source takes no keys and no signature.")
        refuse_unknown(settings, "url", "architecture", "platform", "format", "copy_of")
        feed, original = Feed(self._downloader, settings, "feed"), address(settings, "copy_of", "")
        if original and FOLDER not in feed.url.partition("?")[0]:
            raise Invalid(f"With copy_of, the source's url must be that of a file in {FOLDER}.")
        architecture, platform = text(settings, "architecture", "x86_64"), text(settings, "platform", "openstack")
        artifact = ["architectures", architecture, "artifacts", platform]
        return feed, artifact, text(settings, "format", "qcow2.xz"), original


def _disk_url(stream_url: str, location: str, original: str) -> str:
    """Return where to fetch `location`: from the stream's own mirror, if that is a copy of `original`."""
    if not re.fullmatch(r"https?://[^/?#@\s]+/[^#\s]+", location, re.IGNORECASE):
        raise Invalid("The feed's location must be an http or https URL with no credentials and no fragment.")
    if original and location.startswith(prefix := original.rstrip("/") + "/"):
        root = stream_url.partition("?")[0].rpartition(FOLDER)[0] + "/"
        return url_beside(root, escaped(unquote(location.removeprefix(prefix).partition("?")[0])))
    return url_beside(stream_url, location)
