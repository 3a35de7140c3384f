"""Downloading a whole file as it was published: with retries, and checked against the digests in its URL."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from oslo_config import cfg

from glance_core.errors import Invalid, Unavailable
from glance_core.fetch import content_encoding
from glance_core.fetch.checksums import Digest, find_digest
from glance_core.fetch.fetcher import SECTION, Fetcher, beside
from glance_core.fetch.fragments import parse_fragment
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

    def __init__(self, wire: ResumingStream, paths: Sequence[str], digests: Sequence[Digest]) -> None:
        self._wire, self._digests, self.host = wire, digests, wire.first.host
        self._is_closed = self._is_verified = False
        self._hashes = {digest.algorithm: hashlib.new(digest.algorithm, usedforsecurity=False) for digest in digests}
        self._wire_hashes = {name: each.copy() for name, each in self._hashes.items()}
        encoding = wire.first.headers.get("Content-Encoding", "")
        decoded = content_encoding.decoded(self._read_encoded, encoding, paths, self.host)
        self._read, self._is_encoded = decoded or wire.read, decoded is not None
        self.size = None if decoded else wire.first.length

    def read(self, size: int, /) -> bytes:
        if self._is_closed:
            raise Invalid("The download was closed before its end.")
        piece = self._read(size)
        for each in self._hashes.values():
            each.update(piece)
        if not piece:
            self._compare()
        return piece

    def verify(self) -> None:
        """Read whatever is left, if there are digests to check."""
        while self._digests and not self._is_verified:
            self.read(CHUNK_SIZE)

    def close(self) -> None:
        self._is_closed = True
        self._wire.close()

    def _read_encoded(self, size: int) -> bytes:
        piece = self._wire.read(size)
        for each in self._wire_hashes.values():
            each.update(piece)
        return piece

    def _compare(self) -> None:
        for digest in self._digests:
            actual = self._hashes[digest.algorithm].hexdigest()
            # For a gzip file under a plain name a site may publish either digest, and each vouches for the content.
            encoded = self._wire_hashes[digest.algorithm].hexdigest() if self._is_encoded else None
            if digest.value not in (actual, encoded):
                raise Invalid(
                    f"The download does not match its checksum: its {digest.algorithm} digest is {actual}, "
                    f"but {digest.value} was expected."
                )
        self._is_verified = True


class Downloader:
    """Downloads whole files through the `Fetcher`. Get the service's own with `context.shared(Downloader)`."""

    def __init__(self, context: PluginContext) -> None:
        self._fetcher = context.shared(Fetcher)
        self._retries: int = context.options(OPTS, SECTION).retries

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
    ) -> RemoteFile:
        """Begin the download. `checkpoint` is called at each read and while waiting, and raises to stop it.

        `digests`, by hashlib name, are checked beside those of the fragment. For a token that may run out before a
        download is resumed, `secret_headers` can be a function. The rest is as for `Fetcher.open`.
        """
        fragment = parse_fragment(url)
        expected = [*fragment.digests, *(Digest(name, value.lower()) for name, value in (digests or {}).items())]
        list_url = fragment.sums and beside(url, fragment.sums)
        listing = self._checksum_list(list_url, checkpoint) if list_url else b""
        wire = ResumingStream(
            lambda headers: self._fetcher.open(
                url,
                headers=headers,
                secret_headers=secret_headers() if callable(secret_headers) else secret_headers,
                allow_private=allow_private,
            ),
            retries=self._retries,
            checkpoint=checkpoint,
            is_verified=bool(expected or list_url),
        )
        with ExitStack() as on_failure:
            on_failure.callback(wire.close)
            paths = [_path(url), wire.first.path]
            if list_url:
                expected.append(find_digest(listing, _path(list_url), paths))
            file = RemoteFile(wire, paths, expected)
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
