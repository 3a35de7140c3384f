"""Checking a signature against a stream, in constant memory."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import dsa, ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed

from glance_core import get_logger
from glance_core.errors import Invalid
from glance_plugins.signatures.properties import HASH_METHOD, KEY_TYPE, Signature

LOG = get_logger(__name__)

Choice = TypeVar("Choice")
PublicKey = rsa.RSAPublicKey | dsa.DSAPublicKey | ec.EllipticCurvePublicKey

_HASHES: dict[str, hashes.HashAlgorithm] = {
    f"SHA-{each.digest_size * 8}": each for each in (hashes.SHA224(), hashes.SHA256(), hashes.SHA384(), hashes.SHA512())
}
# cryptography 47 dropped the SECT curves.
_CURVES = ("SECP384R1", "SECP521R1", "SECT409K1", "SECT409R1", "SECT571K1", "SECT571R1")
_KEY_CLASSES: dict[str, type[PublicKey]] = {
    "RSA-PSS": rsa.RSAPublicKey,
    "DSA": dsa.DSAPublicKey,
    **{f"ECC_{curve}": ec.EllipticCurvePublicKey for curve in _CURVES if hasattr(ec, curve)},
}


class Verifier:
    """A stream tap that verifies an image's signature.

    `fetch_certificate` returns DER, and is called only if the properties make sense.
    """

    def __init__(self, image_id: str, signature: Signature, fetch_certificate: Callable[[], bytes]) -> None:
        self._image_id, self._signature = image_id, signature
        self._algorithm = _chosen(HASH_METHOD, signature.hash_method, _HASHES)
        key_class = _chosen(KEY_TYPE, signature.key_type, _KEY_CLASSES)
        self._key = _public_key(fetch_certificate(), key_class, signature)
        self._hash = hashes.Hash(self._algorithm)

    def feed(self, chunk: bytes | memoryview, /) -> None:
        self._hash.update(chunk)

    def finish(self) -> None:
        try:
            self._verify(self._hash.finalize())
        except (InvalidSignature, ValueError):  # the second: an RSA key too short for the hash
            raise Invalid(
                f"Signature verification failed for image {self._image_id}: the signature does not match the data."
            ) from None
        LOG.info("Image %s is signed by certificate %s.", self._image_id, self._signature.certificate_id)

    def _verify(self, digest: bytes) -> None:
        key, value, prehashed = self._key, self._signature.value, Prehashed(self._algorithm)
        if isinstance(key, rsa.RSAPublicKey):
            pss = padding.PSS(padding.MGF1(self._algorithm), padding.PSS.AUTO)
            key.verify(value, digest, pss, prehashed)
        elif isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(value, digest, ec.ECDSA(prehashed))
        else:
            key.verify(value, digest, prehashed)


def _chosen(name: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    if value not in choices:
        raise Invalid(f"{name} must be one of {', '.join(choices)}.")
    return choices[value]


def _public_key(der: bytes, key_class: type[PublicKey], signature: Signature) -> PublicKey:
    try:
        certificate = x509.load_der_x509_certificate(der)
        key = certificate.public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise Invalid(f"certificate {signature.certificate_id} holds no key that can be read.") from None
    if not isinstance(key, key_class):
        raise Invalid(f"the key of certificate {signature.certificate_id} is not of type {signature.key_type}.")
    # Glance leaves trust in the certificate, its dates included, to whoever boots the image.
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
        LOG.warning("Certificate %s is used outside its validity dates.", signature.certificate_id)
    return key
