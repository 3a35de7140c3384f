"""The headers that say how much data there is, what it hashes to, and which part is wanted."""

import base64
import hashlib
import re

from webob import Request

from glance_core.errors import Invalid, quoted
from glance_plugins.wsgi.http.bodies import Body
from glance_plugins.wsgi.http.queries import integer
from glance_plugins.wsgi.http.responses import HttpError

OCTETS = "application/octet-stream"

_DIGEST_NAMES = {"sha-256": "sha256", "sha-512": "sha512", "sha": "sha1", "md5": "md5"}
_NUMBER = "([0-9]{1,40})"
_RANGE = re.compile(rf"bytes\s*=\s*{_NUMBER}?\s*-\s*{_NUMBER}?", re.IGNORECASE)
_CONTENT_RANGE = re.compile(rf"bytes\s+{_NUMBER}-{_NUMBER}/(?:{_NUMBER}|\*)", re.IGNORECASE)


class MalformedRange(Exception):
    """A header asks for a range in a form that is not understood."""


def require_octets(request: Request) -> None:
    if request.content_type.strip().lower() != OCTETS:
        raise HttpError(415, f"Image data needs Content-Type {OCTETS}, not {quoted(request.content_type)}.")


def declared_size(request: Request) -> int | None:
    """Return the size of the whole image, if a header gives it. All headers that do must agree."""
    body = Body.of(request.environ)
    body.require_framing()
    sizes = {body.length}
    if (text := request.headers.get("X-OpenStack-Image-Size")) is not None:
        sizes.add(integer("X-OpenStack-Image-Size", text) or None)  # clients send 0 for "unknown"
    if (text := request.headers.get("Content-Range")) is not None:
        part = _CONTENT_RANGE.fullmatch(text.strip())
        if not part or not part[3] or (int(part[1]), int(part[2]) + 1) != (0, int(part[3])):
            raise Invalid("An image is uploaded in one request; Content-Range names only a part of it.")
        sizes.add(int(part[3]))
    known = sorted(size for size in sizes if size is not None)
    if len(known) > 1:
        raise Invalid(f"The headers disagree on the size of the data: {known[0]} or {known[-1]} bytes.")
    return known[0] if known else None


def declared_digests(request: Request) -> dict[str, str]:
    """Return the digests that the headers claim, in hex, by hashlib name.

    The headers are Content-MD5 (RFC 1864), and Content-Digest and Repr-Digest (RFC 9530).
    """
    claims = []
    if (text := request.headers.get("Content-MD5")) is not None:
        claims.append(("md5", _hex("Content-MD5", "md5", text)))
    for header in ("Content-Digest", "Repr-Digest"):
        if (text := request.headers.get(header)) is not None:
            members = (member.partition(";")[0].partition("=") for member in text.split(","))
            known = [(name, value) for key, _, value in members if (name := _DIGEST_NAMES.get(key.strip().lower()))]
            if not known:
                raise Invalid(f"{header} names none of the algorithms {', '.join(_DIGEST_NAMES)}.")
            claims += [(name, _hex(header, name, value)) for name, value in known]
    if len(set(claims)) != len(dict(claims)):
        raise Invalid("The headers give different digests for one algorithm.")
    return dict(claims)


def _hex(header: str, algorithm: str, text: str) -> str:
    """Decode a digest from base64 or hex. The standards ask for base64, but Glance sends hex, so clients do too."""
    text, size = text.strip().strip(":"), hashlib.new(algorithm, usedforsecurity=False).digest_size
    try:
        digest = (
            bytes.fromhex(text)
            if len(text) == 2 * size
            else base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        )
    except ValueError:
        digest = b""
    if len(digest) != size:
        raise Invalid(f"{header} must be a {algorithm} digest in base64 or hex, not {quoted(text)}.")
    return digest.hex()


def requested_range(request: Request) -> tuple[int | None, int | None]:
    """Return the offset and length for `images.download`; two Nones for the whole image."""
    if (text := request.headers.get("Range")) is not None:
        if "," in text:
            raise Invalid("Ask for one range in a request.")
        found = _RANGE.fullmatch(text.strip())
    elif (text := request.headers.get("Content-Range")) is not None:
        found = _match_legacy_range(text)
    else:
        return None, None
    first, last = (None if part is None else int(part) for part in found.group(1, 2)) if found else (None, None)
    if first is None and last:
        return -last, None
    if first is None or (last is not None and last < first):
        raise MalformedRange(f"{quoted(text)} is not a range of bytes.")
    return first, None if last is None else last - first + 1


def _match_legacy_range(text: str) -> re.Match[str] | None:
    """Match a request's Content-Range, with which Glance's older clients ask for a range."""
    found = _CONTENT_RANGE.fullmatch(text.strip())
    return None if found and found[3] and int(found[2]) >= int(found[3]) else found
