"""Verifying OpenPGP signatures with a source's `keys`, by Sequoia."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from glance_core.errors import Invalid
from glance_plugins.sources import armor

if TYPE_CHECKING:
    from pysequoia import Cert, Decrypted, Sig

MAX_KEYS_LENGTH = 256 << 10
MAX_SIGNATURES = 16
POLICY = Path(__file__).with_name("openpgp_policy.toml")

_SIGNATURE_TAG = 2
_SECRET_TAGS = {5, 7}
_PUBLIC_TAGS = {_SIGNATURE_TAG, 6, 12, 13, 14, 17}  # also keys, trust, user ids, subkeys and photos
_PRIVATE = "The source's keys hold a private key. Give only public keys, as gpg --export --armor writes them."


class Keyring:
    """The public keys of one source. Raises `Invalid`, quoting nothing, for a setting that holds anything else."""

    def __init__(self, keys: object) -> None:
        texts = [keys] if isinstance(keys, str) else keys
        if not isinstance(texts, list | tuple) or not texts or not all(isinstance(each, str) for each in texts):
            raise Invalid("The source's keys must be an ASCII-armoured OpenPGP public key, or a list of them.")
        if sum(map(len, texts)) > MAX_KEYS_LENGTH:
            raise Invalid(f"The source's keys are larger than {MAX_KEYS_LENGTH >> 10} KiB.")
        if any("PRIVATE KEY" in each or "SECRET KEY" in each for each in texts):
            raise Invalid(_PRIVATE)
        try:
            from pysequoia import Cert, Policy
        except ImportError:
            raise Invalid("The source has keys, but the server lacks glance-core[openpgp] to use them.") from None
        self._policy = Policy.from_sequoia_config_file(POLICY)
        self._certs: dict[str, Cert] = {}
        for number, text in enumerate(texts, 1):
            refusal = f"Key {number} of the source is not an ASCII-armoured OpenPGP public key."
            with _failing_as(armor.Malformed(refusal)):
                if not (certs := Cert.split_bytes(_public_packets(text), self._policy)):
                    raise armor.Malformed
                # Merged, so that an old copy of a key cannot outvote the one that has its revocation.
                for cert in certs:
                    self._certs[cert.fingerprint] = self._certs.get(cert.fingerprint, cert).merge(cert)

    def verified(self, data: bytes, signature: bytes) -> bytes:
        """Return `data` if the detached `signature` is good. Of a clear-signed copy, return that copy's text."""
        if armor.is_clear_signed(signature):
            return self.verified_inline(signature)
        signatures = _signatures(signature)
        return self._first_good(data, signatures, signatures)

    def verified_inline(self, data: bytes) -> bytes:
        """Return the signed text of a clear-signed message."""
        text, signature = armor.clear_signed(data)
        return self._first_good(b"".join([text, signature, b"\n"]), [None], _signatures(signature))

    def _first_good(self, data: bytes, attempts: Sequence["Sig | None"], signatures: Sequence["Sig"]) -> bytes:
        with _failing_as(armor.Malformed("The OpenPGP signature or its key is damaged.")):
            for result in filter(None, (self._verify(data, each) for each in attempts)):
                # Sequoia judges a key as of the signature's date, which whoever holds a retired key can choose.
                if not all(_lapse(self._certs[each.certificate], each.signing_key) for each in result.valid_sigs):
                    return result.bytes or b""
            causes = dict.fromkeys(map(self._cause, signatures))
        raise Invalid(f"The OpenPGP signature does not verify: {'; '.join(causes)}.")

    def _verify(self, data: bytes, signature: "Sig | None") -> "Decrypted | None":
        from pysequoia import verify

        try:
            with _failing_as(armor.Malformed()):
                return verify(data, lambda _: list(self._certs.values()), signature=signature, policy=self._policy)
        except armor.Malformed:
            return None

    def _cause(self, signature: "Sig") -> str:
        from pysequoia.packet import PacketPile

        issuer = signature.issuer_fingerprint or signature.issuer_key_id or "unnamed"
        for cert in self._certs.values():
            for packet in PacketPile.from_bytes(bytes(cert)):
                if issuer in (packet.fingerprint, packet.key_id):
                    if lapse := _lapse(cert, packet.fingerprint):
                        return f"the key {issuer.upper()} {lapse}"
                    return f"the text is not what the key {issuer.upper()} signed, or the signature is weak or expired"
        return f"it was made by the key {issuer.upper()}, which is not among the source's keys"


def _public_packets(text: str) -> bytes:
    data = armor.dearmored(text.encode(errors="replace"), "PUBLIC KEY BLOCK")
    tags = {tag for tag, _ in armor.packets(data)}
    if tags & _SECRET_TAGS:
        raise Invalid(_PRIVATE)
    if not tags or tags - _PUBLIC_TAGS:
        raise armor.Malformed
    return data


def _signatures(data: bytes) -> list["Sig"]:
    from pysequoia import Sig

    with _failing_as(armor.Malformed("The signature is not an OpenPGP signature.")):
        found = list(islice(armor.packets(armor.dearmored(data, "SIGNATURE") or data), MAX_SIGNATURES + 1))
        if {tag for tag, _ in found} != {_SIGNATURE_TAG}:
            raise armor.Malformed
        if len(found) > MAX_SIGNATURES:
            raise Invalid(f"There are more than {MAX_SIGNATURES} signatures.")
        return [Sig.from_bytes(packet) for _, packet in found]


def _lapse(cert: "Cert", fingerprint: str) -> str | None:
    """Say why this key or subkey of the certificate is of no use today, as the end of a sentence."""
    from pysequoia.packet import PacketPile, SignatureType

    key, own = None, []
    for packet in PacketPile.from_bytes(bytes(cert)):
        key = packet if packet.fingerprint else key
        if key and key.fingerprint == fingerprint:
            own.append(packet)
    try:
        with _failing_as(armor.Malformed()):
            is_revoked, ends = cert.is_revoked, [cert.expiration]
    except armor.Malformed:
        return "is too weak, or lacks a valid self-signature"
    if is_revoked or any(each.signature_type == SignatureType.SubkeyRevocation for each in own):
        return "is revoked"
    if bindings := [each for each in own if each.signature_type == SignatureType.SubkeyBinding]:
        period = max(bindings, key=lambda each: each.signature_created or own[0].key_created).key_validity_period
        ends.append(own[0].key_created + period if period else None)
    end = min(filter(None, ends), default=None)
    return f"expired on {end:%Y-%m-%d}" if end and end <= datetime.now(UTC) else None


@contextmanager
def _failing_as(error: armor.Malformed) -> Iterator[None]:
    """Raise `error` in place of the library's, whose messages may quote the input. A Rust panic is no `Exception`."""
    try:
        yield
    except BaseException as cause:
        if isinstance(cause, RuntimeError | armor.Malformed) or type(cause).__name__ == "PanicException":
            raise error from None
        raise
