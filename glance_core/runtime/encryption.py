"""`metadata_encryption_key`: location URLs are encrypted in the database, in Glance's format."""

import base64
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from glance_core.model.image import Image
from glance_core.model.lease import LeaseWrite
from glance_core.model.query import ImageQuery
from glance_core.model.usage import Usage
from glance_core.model.visibility import Viewer
from glance_core.ports.repository import ImageRepository

_BLOCK = 16


class UrlCipher:
    """URL-safe base64 of an IV and the AES-CBC text, which is the URL, a NUL, and padding with no NUL."""

    def __init__(self, key: str) -> None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes  # slow, and seldom needed

        def cipher(vector: bytes) -> Cipher[modes.CBC]:
            return Cipher(algorithms.AES(key.encode()), modes.CBC(vector))

        self._cipher = cipher

    def encrypt(self, url: str) -> str:
        plain, vector = url.encode() + b"\0", os.urandom(_BLOCK)
        encryptor = self._cipher(vector).encryptor()
        sealed = encryptor.update(plain + b"\1" * (-len(plain) % _BLOCK)) + encryptor.finalize()
        return base64.urlsafe_b64encode(vector + sealed).decode()

    def decrypt(self, text: str) -> str:
        """Text that this key did not encrypt is returned as it is, so that one row cannot fail a listing."""
        if ":" in text:
            return text
        try:
            sealed = base64.urlsafe_b64decode(text)
            decryptor = self._cipher(sealed[:_BLOCK]).decryptor()
            url = (decryptor.update(sealed[_BLOCK:]) + decryptor.finalize()).rpartition(b"\0")[0].decode()
        except ValueError:
            return text
        return url if "://" in url else text


class EncryptedImages:
    """An image repository around another."""

    def __init__(self, inner: ImageRepository, cipher: UrlCipher) -> None:
        self._inner, self._cipher = inner, cipher

    def add(self, image: Image) -> None:
        self._inner.add(_with_urls(image, self._cipher.encrypt))

    def get(self, image_id: str, *, or_deleted: bool = False) -> Image | None:
        image = self._inner.get(image_id, or_deleted=or_deleted)
        return image and self._opened(image)

    def find(self, query: ImageQuery, viewer: Viewer, *, after: Image | None) -> Sequence[Image]:
        return [self._opened(image) for image in self._inner.find(query, viewer, after=after)]

    def update(self, image_id: str, change: Callable[[Image], Image], lease: LeaseWrite | None = None) -> Image:
        def change_sealed(sealed: Image) -> Image:
            # A URL keeps its ciphertext, or else every change would look like one to the locations.
            known = {self._cipher.decrypt(each.url): each.url for each in sealed.locations}
            return _with_urls(change(self._opened(sealed)), lambda url: known.get(url) or self._cipher.encrypt(url))

        return self._opened(self._inner.update(image_id, change_sealed, lease))

    def usage(self, project_id: str) -> Usage:
        return self._inner.usage(project_id)

    def _opened(self, image: Image) -> Image:
        return _with_urls(image, self._cipher.decrypt)


def _with_urls(image: Image, convert: Callable[[str], str]) -> Image:
    return replace(image, locations=tuple(replace(each, url=convert(each.url)) for each in image.locations))
