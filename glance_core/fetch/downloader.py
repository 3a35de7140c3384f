"""Downloading a whole file as it was published: with retries, and checked against the digests in its URL."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from oslo_config import cfg

from glance_core.errors import Invalid, Unavailable
from glance_core.fetch import content_encoding, fetcher
from glance_core.fetch.checksums import Digest
from glance_core.fetch.cookies import Cookies
from glance_core.fetch.expected import Expected
from glance_core.fetch.fetcher import SECTION, Fetcher, beside
from glance_core.fetch.fragments import parse_fragment
from glance_core.fetch.pace import Pace
from glance_core.fetch.resume import ResumingStream
from glance_core.runtime.context import PluginContext
from glance_core.runtime.stream import CHUNK_SIZE

OPTS = [
    cfg.IntOpt(
        "retries",
        default=3,
        min=0,
        help="How often a download that fails or is told to wait is tried again, after 1, 2, 4... seconds. "
        "The count starts anew whenever more data arrives.",
    )
]
MAX_LIST_BYTES = 4 << 20


class RemoteFile:
    """A `Stream` of the file as published. `size` is None if it is not known. A wrong digest raises `Invalid`."""

    def __init__(self, wire: ResumingStream, paths: Sequence[str], expected: Expected, may_unpack: bool) -> None:
        self._wire, self._expected, self._may_unpack, self.host = wire, expected, may_unpack, wire.first.host
        self._is_closed = self._has_ended = False
        self._hash = expected.hasher("its")
        self._hash_encoded: Callable[[bytes], None] | None = None
        encoding = wire.first.headers.get("Content-Encoding", "")
        decoded = content_encoding.decoded(self._read_encoded, encoding, paths, self.host)
        self._read = decoded or wire.read
        self.size = None if decoded else wire.first.length

    def read(self, size: int, /) -> bytes:
        if self._is_closed:
            raise Invalid("The download was closed before its end.")
        self._hash(piece := self._read(size))
        self._has_ended = not piece
        if self._has_ended and not self._may_unpack:
            self._expected.compare()
        return piece

    def verify(self) -> None:
        """Read whatever is left, if there are digests to check, and check them."""
        while self._expected.digests and not self._has_ended:
            self.read(CHUNK_SIZE)
        self._expected.compare()

    def watch_unpacked(self, name: str, /) -> Callable[[bytes], None]:
        """Return a function to give the disk inside the file to, whose digests then count as well as the file's."""
        self._expected.look_up_member(name)
        return self._expected.hasher("the unpacked disk's")

    def close(self) -> None:
        self._is_closed = True
        self._wire.close()

    def _read_encoded(self, size: int) -> bytes:
        # For a gzip file under a plain name a site may publish either digest, and each vouches for the content.
        self._hash_encoded = self._hash_encoded or self._expected.hasher(None)
        self._hash_encoded(piece := self._wire.read(size))
        return piece


class Downloader:
    """Downloads whole files through the `Fetcher`. Get the service's own with `context.shared(Downloader)`."""

    def __init__(self, context: PluginContext) -> None:
        self._fetcher = context.shared(Fetcher)
        self._options = context.options([*OPTS, *fetcher.OPTS], SECTION)

    def check(self, url: object) -> None:
        """Raise `Invalid` unless the URL and its checksum list may be fetched, and its fragment is understood."""
        self._fetcher.check(url)
        if sums := parse_fragment(str(url)).sums:
            try:
                self._fetcher.check(beside(str(url), sums))
            except Invalid as error:
                raise Invalid(f"The checksum list cannot be fetched. {error}") from None

    def open(
        self,
        url: str,
        checkpoint: Callable[[], None],
        *,
        digests: Mapping[str, str] | None = None,
        secret_headers: Mapping[str, str] | Callable[[], Mapping[str, str]] | None = None,
        allow_private: bool = False,
        may_unpack: bool = False,
    ) -> RemoteFile:
        """Begin the download. `checkpoint` is called at each read and while waiting, and raises to stop it.

        `digests`, by hashlib name, are checked beside those of the fragment. For a token that may run out before a
        download is resumed, `secret_headers` can be a function. With `may_unpack` a digest may be that of the disk
        inside the file, so only `verify` checks it. The rest is as for `Fetcher.open`.
        """
        fragment = parse_fragment(url)
        given = [*fragment.digests, *(Digest(name, value.lower()) for name, value in (digests or {}).items())]
        list_url = fragment.sums and beside(url, fragment.sums)
        listing = self._checksum_list(list_url, checkpoint) if list_url else b""
        cookies, pace = Cookies(), Pace(self._options.timeout, self._options.min_rate, checkpoint)
        wire = ResumingStream(
            lambda headers: self._fetcher.open(
                url,
                headers=headers,
                secret_headers=secret_headers() if callable(secret_headers) else secret_headers,
                allow_private=allow_private,
                cookies=cookies,
                pace=pace,
            ),
            retries=self._options.retries,
            pace=pace,
            checkpoint=checkpoint,
            is_verified=bool(given or list_url),
        )
        with ExitStack() as on_failure:
            on_failure.callback(wire.close)
            paths, expected = [_path(url), wire.first.path], Expected(given)
            if list_url:
                expected.look_up(listing, _path(list_url), paths, may_unpack=may_unpack)
            file = RemoteFile(wire, paths, expected, may_unpack)
            on_failure.pop_all()
        return file

    def _checksum_list(self, url: str, checkpoint: Callable[[], None]) -> bytes:
        data = bytearray()
        try:
            with closing(self.open(url, checkpoint)) as file:
                while piece := file.read(CHUNK_SIZE):
                    data += piece
                    if len(data) > MAX_LIST_BYTES:
                        raise Invalid(f"It is larger than {MAX_LIST_BYTES >> 20} MiB.")
        except (Invalid, Unavailable) as error:
            raise type(error)(f"The checksum list cannot be fetched. {error}") from None
        return bytes(data)


def _path(url: str) -> str:
    return urlsplit(url.strip()).path
