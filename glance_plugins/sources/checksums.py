"""The source `checksums`: a checksum list, and the name or pattern of a file in it."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from posixpath import splitext
from typing import Literal

from urllib3.util import parse_url

from glance_core import ChecksumList, Downloader, PluginContext, url_beside
from glance_core.errors import Invalid, quoted
from glance_plugins.families import Published, natural
from glance_plugins.sources.feed import MIB, Feed
from glance_plugins.sources.names import escaped, is_below, version_in
from glance_plugins.sources.settings import hint, refuse_unknown, text

MAX_LIST_BYTES = 4 * MIB
MAX_HINTS = 500  # comparing names is slow
ALGORITHMS: tuple[Literal["sha512", "sha256"], ...] = ("sha512", "sha256")


class Checksums:
    def __init__(self, context: PluginContext) -> None:
        self._downloader = context.shared(Downloader)

    def check(self, settings: Mapping[str, object], /) -> None:
        self._parsed(settings)[0].check()

    def latest(self, settings: Mapping[str, object], checkpoint: Callable[[], None], /) -> Published:
        feed, file = self._parsed(settings)
        listing = ChecksumList(feed.read(MAX_LIST_BYTES, checkpoint), _path(feed.url))
        listed = _endings(listing.names(), file)
        name = file if file in listed or set(file).isdisjoint("*?[") else _newest(listed, file)
        digests = listing.digests(_path(url_beside(feed.url, escaped(name))))
        algorithm = next((each for each in ALGORITHMS if each in digests), None)
        if not algorithm:
            raise Invalid(
                f"The checksum list has only {' and '.join(digests)} for {quoted(name)}. "
                "A source needs a list with sha256 or sha512."
            )
        version = version_in(name, file)
        if not version and (twin := _dated_twin(name, _endings(listing.names(digests[algorithm]), file))):
            version = version_in(twin, name)
            # "latest" may move before the download. But a list that names only the link's target does not say that
            # the target is in this folder.
            name = twin if name in listed else name
        url = feed.checked(url_beside(feed.url, escaped(name)))
        return Published(url=url, algorithm=algorithm, digest=digests[algorithm], version=version)

    def _parsed(self, settings: Mapping[str, object]) -> tuple[Feed, str]:
        refuse_unknown(settings, "url", "file", "keys", "signature")
        feed, file = Feed(self._downloader, settings, "checksum list"), text(settings, "file").removeprefix("./")
        if not is_below(file):
            raise Invalid("The source's file must be a name or a pattern in the list's folder or below it, not a URL.")
        return feed, file


def _path(url: str) -> str:
    return parse_url(url).path or "/"


def _endings(names: Iterable[str], file: str) -> set[str]:
    """Return as many of each name's last parts as `file` has. Lists often keep the folders of the build machine."""
    depth = file.count("/") + 1
    return {"/".join(parts[-depth:]) for name in names if len(parts := name.split("/")) >= depth}


def _newest(names: set[str], pattern: str) -> str:
    if not (matching := [name for name in names if fnmatchcase(name, pattern)]):
        nearest = hint(pattern, sorted(name for name in names if len(name) < 256)[:MAX_HINTS])
        raise Invalid(f"The checksum list has no entry that matches {quoted(pattern)}.{nearest}")
    return max(matching, key=lambda name: (natural(name), name))


def _dated_twin(name: str, same_digest: set[str]) -> str | None:
    twins = [
        (natural(version), each)
        for each in same_digest
        if is_below(each) and splitext(each)[1] == splitext(name)[1] and (version := version_in(each, name))
    ]
    return max(twins)[1] if twins else None
