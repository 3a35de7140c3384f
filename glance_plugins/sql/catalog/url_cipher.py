"""`metadata_encryption_key`: encrypting location URLs in the database, in Glance's format.

That is URL-safe base64 of an IV and the AES-CBC text, which is the URL, a NUL, and padding with no NUL.
"""

import base64
import os
from dataclasses import replace
from typing import Any

from oslo_config import cfg

from glance_core import Image, PluginContext

OPTS = [
    cfg.StrOpt(
        "metadata_encryption_key",
        secret=True,
        help="An AES key of 16, 24 or 32 characters, with which location URLs are encrypted in the database.",
    )
]
_BLOCK = 16


class UrlCipher:
    """Turns a URL into the text of its row, and back. With no key, the two are the same."""

    def __init__(self, context: PluginContext) -> None:
        self._key = (context.options(OPTS).metadata_encryption_key or "").encode()
        if len(self._key) not in (0, 16, 24, 32):
            raise context.bad_option("metadata_encryption_key", "must be 16, 24 or 32 bytes long")

    def encrypt(self, url: str) -> str:
        """Return the text to store. What `decrypt` could not read stays as it is, for the right key to find."""
        if not self._key or ":" not in url:
            return url
        plain, vector = url.encode() + b"\0", os.urandom(_BLOCK)
        encryptor = self._cipher(vector).encryptor()
        encrypted = encryptor.update(plain + b"\1" * (-len(plain) % _BLOCK)) + encryptor.finalize()
        return base64.urlsafe_b64encode(vector + encrypted).decode()

    def decrypt(self, text: str) -> str:
        """Return the URL. Text that this key did not encrypt stays as it is, so that one row cannot fail a listing."""
        if not self._key or ":" in text:
            return text
        try:
            encrypted = base64.urlsafe_b64decode(text)
            decryptor = self._cipher(encrypted[:_BLOCK]).decryptor()
            url: str = (decryptor.update(encrypted[_BLOCK:]) + decryptor.finalize()).rpartition(b"\0")[0].decode()
        except ValueError:
            return text
        return url if "://" in url else text

    def decrypted(self, image: Image) -> Image:
        """Return an image that was read from its rows, with its URLs decrypted."""
        if not self._key:
            return image
        return replace(image, locations=tuple(replace(each, url=self.decrypt(each.url)) for each in image.locations))

    def _cipher(self, vector: bytes) -> Any:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes  # slow, and seldom needed

        return Cipher(algorithms.AES(self._key), modes.CBC(vector))
