"""The image properties that name a signature or a secret."""

import base64
import re
from dataclasses import dataclass
from typing import Self

from glance_core import Image
from glance_core.errors import Invalid

VALUE = "img_signature"
HASH_METHOD = "img_signature_hash_method"
KEY_TYPE = "img_signature_key_type"
CERTIFICATE_ID = "img_signature_certificate_uuid"
_ALL = (VALUE, HASH_METHOD, KEY_TYPE, CERTIFICATE_ID)

# Vault's ids have no hyphens.
_UUID = re.compile(r"[0-9a-fA-F]{8}(-?)(?:[0-9a-fA-F]{4}\1){3}[0-9a-fA-F]{12}")


@dataclass(frozen=True, kw_only=True)
class Signature:
    value: bytes
    hash_method: str
    key_type: str
    certificate_id: str

    @classmethod
    def of(cls, image: Image) -> Self:
        """Read the properties of an image that `is_signed`."""
        if missing := [name for name in _ALL if name not in image.properties]:
            raise Invalid(f"{missing[0]} is missing.")
        text = {name: image.properties[name] or "" for name in _ALL}
        if empty := [name for name in _ALL if not text[name]]:
            raise Invalid(f"{empty[0]} is empty.")
        return cls(
            value=_decoded(text[VALUE]),
            hash_method=text[HASH_METHOD],
            key_type=text[KEY_TYPE],
            certificate_id=_secret_id(CERTIFICATE_ID, text[CERTIFICATE_ID]),
        )


def is_signed(image: Image) -> bool:
    """Return whether the image claims a signature. One that cannot be verified must not pass for none."""
    return bool(image.properties.get(VALUE)) or all(name in image.properties for name in _ALL)


def key_to_delete(image: Image) -> str | None:
    """Return the id of the encryption key that Cinder wants deleted along with the image."""
    key_id = image.properties.get("cinder_encryption_key_id")
    if key_id is None or image.properties.get("cinder_encryption_key_deletion_policy") != "on_image_deletion":
        return None
    return _secret_id("cinder_encryption_key_id", key_id)


def _decoded(text: str) -> bytes:
    try:
        if value := base64.b64decode(text):  # not strict, because the base64 command wraps its lines
            return value
    except ValueError:
        pass
    raise Invalid(f"{VALUE} is not base64.")


def _secret_id(name: str, text: str) -> str:
    """Return `text` if it is a UUID. Nothing else may pass, since it becomes part of a URL called with credentials."""
    if not _UUID.fullmatch(text):
        raise Invalid(f"{name} must be a UUID.")
    return text
