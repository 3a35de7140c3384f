"""The source `simplestreams`: one product of a simplestreams feed, such as Ubuntu's."""

from collections.abc import Callable, Mapping

import msgspec

from glance_core import Downloader, PluginContext, url_beside
from glance_core.errors import Invalid, quoted
from glance_plugins.families import Published, natural
from glance_plugins.sources import json_feed
from glance_plugins.sources.feed import MIB, Feed
from glance_plugins.sources.names import escaped
from glance_plugins.sources.settings import refuse_unknown, text

MAX_FEED_BYTES = 128 * MIB
FOLDER = "/streams/v1/"
QCOW2_ITEMS = ("disk1.img", "disk-kvm.img", "uefi1.img")


class _Item(msgspec.Struct):
    path: str = ""
    sha256: str | None = None


class _Version(msgspec.Struct):
    items: dict[str, _Item] | None = None


class Simplestreams:
    def __init__(self, context: PluginContext) -> None:
        self._downloader = context.shared(Downloader)

    def check(self, settings: Mapping[str, object], /) -> None:
        self._parsed(settings)[0].check()

    def latest(self, settings: Mapping[str, object], checkpoint: Callable[[], None], /) -> Published:
        feed, product, item = self._parsed(settings)
        data = json_feed.document(feed.read(MAX_FEED_BYTES, checkpoint))
        versions = json_feed.part(data, ["products", product, "versions"], dict[str, _Version])
        builds = {serial: each.items[item] for serial, each in versions.items() if each.items and item in each.items}
        if not builds:
            raise Invalid(f"No version of {quoted(product)} has the item {quoted(item)}.")
        serial = max(builds, key=natural)
        root = feed.url.partition("?")[0].rpartition(FOLDER)[0] + "/"
        return Published(
            url=feed.checked(url_beside(root, escaped(builds[serial].path))),
            algorithm="sha256",
            digest=json_feed.checked_sha256(builds[serial].sha256),
            version=json_feed.checked_version(serial),
            disk_format="qcow2" if item in QCOW2_ITEMS else None,
        )

    def _parsed(self, settings: Mapping[str, object]) -> tuple[Feed, str, str]:
        refuse_unknown(settings, "url", "product", "item", "keys", "signature")
        feed = Feed(self._downloader, settings, "feed")
        _, folder, name = feed.url.partition("?")[0].rpartition(FOLDER)
        if not folder or name in ("", "index.json", "index.sjson"):
            raise Invalid(f"The source's url must be that of a file of products in {FOLDER}, not of the index.")
        return feed, text(settings, "product"), text(settings, "item", "disk1.img")
