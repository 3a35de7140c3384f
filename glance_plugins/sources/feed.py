"""Fetching an upstream's list or feed whole, and verifying its signature if the source has keys."""

import io
from collections.abc import Callable, Mapping
from contextlib import closing

from glance_core import Downloader, url_beside
from glance_core.errors import Invalid, Unavailable
from glance_plugins.sources import armor
from glance_plugins.sources.keyring import Keyring
from glance_plugins.sources.settings import address

MIB = 1 << 20
MAX_SIGNATURE_BYTES = 4 * MIB  # it may be a clear-signed copy of the list
SIGNATURE_SUFFIXES = (".gpg", ".asc", ".sig", ".sign")


class _Refused(Invalid):
    """A download failed, as opposed to being stopped by the checkpoint."""


class _Missing(Unavailable):
    """As `_Refused`, for one that may work later."""


class Feed:
    """The document that the settings `url`, `keys` and `signature` describe. `noun` is its name in messages."""

    def __init__(self, downloader: Downloader, settings: Mapping[str, object], noun: str) -> None:
        self._downloader, self._noun = downloader, noun
        self.url = address(settings, "url")
        self._keyring = None if settings.get("keys") is None else Keyring(settings["keys"])
        signature = address(settings, "signature", "")
        if signature and not self._keyring:
            raise Invalid("The source has a signature, but no keys to verify it with.")
        self._signature_url = signature and url_beside(self.url, signature)

    def check(self) -> None:
        """Raise `Invalid` unless the URLs may be fetched."""
        for name, url in (("url", self.url), ("signature", self._signature_url)):
            try:
                if url:
                    self._downloader.check(url)
            except Invalid as error:
                raise Invalid(f"The source's {name} cannot be fetched. {error}") from None

    def read(self, limit: int, checkpoint: Callable[[], None]) -> bytes:
        """Return the document. With keys, return only the bytes that one of them has signed."""
        data = self._download(self.url, self._noun, limit, checkpoint)
        if not self._keyring:
            return data
        if self._signature_url:
            signature = self._download(self._signature_url, "signature", MAX_SIGNATURE_BYTES, checkpoint)
            return self._keyring.verified(data, signature)
        if armor.is_clear_signed(data):
            return self._keyring.verified_inline(data)
        return self._verified_by_suffix(self._keyring, data, checkpoint)

    def checked(self, url: str) -> str:
        """Return the URL of a file that the document names, or raise `Invalid` if it may not be fetched."""
        try:
            self._downloader.check(url)
        except Invalid as error:
            raise Invalid(f"The file that the {self._noun} names cannot be fetched. {error}") from None
        return url

    def _verified_by_suffix(self, keyring: Keyring, data: bytes, checkpoint: Callable[[], None]) -> bytes:
        path, mark, query = self.url.partition("?")
        faults, absences = [], []
        for suffix in SIGNATURE_SUFFIXES:
            try:
                signature = self._download(path + suffix + mark + query, "signature", MAX_SIGNATURE_BYTES, checkpoint)
            except (_Refused, _Missing) as error:
                absences.append(f" {error}")
                continue
            try:
                return keyring.verified(data, signature)
            except armor.Malformed:  # some servers answer every path with a page
                continue
            except Invalid as error:
                faults.append(error)
        if faults:
            raise faults[0]
        raise Unavailable(
            f"The source has keys, but the {self._noun} is not clear-signed, and no OpenPGP signature was found at "
            f"its URL with {', '.join(SIGNATURE_SUFFIXES)}. Set signature if it is elsewhere.{''.join(absences[:1])}"
        )

    def _download(self, url: str, noun: str, limit: int, checkpoint: Callable[[], None]) -> bytes:
        stops: list[Exception] = []

        def watched_checkpoint() -> None:
            try:
                checkpoint()
            except Exception as error:
                stops.append(error)
                raise

        data = io.BytesIO()
        try:
            with closing(self._downloader.open(url, watched_checkpoint)) as file:
                while (file.size or data.tell()) <= limit:
                    if not data.write(file.read(MIB)):
                        return data.getvalue()
            raise Invalid(f"It is larger than {limit // MIB} MiB.")
        except (Invalid, Unavailable) as error:
            if stops:
                raise stops[0] from None
            kind = _Refused if isinstance(error, Invalid) else _Missing
            raise kind(f"The {noun} cannot be fetched. {error}") from None
