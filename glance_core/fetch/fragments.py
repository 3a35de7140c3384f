"""What a URL's fragment says about the file: `#sha256=HEX`, `#sha512=HEX`, `#sums=URL`."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from glance_core.errors import Invalid
from glance_core.fetch.checksums import HEX_LENGTHS, Digest

ALGORITHMS = ("sha256", "sha512")
# A plain anchor is ignored, unless ignoring it would let its user believe that the download is verified.
_ANCHOR = re.compile(r"[\w.-]*")
_MEANT_AS_DIGEST = re.compile(r"sha[\W_]?\d|^sha$|sum(?!m)|md5|hash|digest|[0-9a-f]{16}", re.IGNORECASE)


@dataclass(frozen=True)
class Fragment:
    digests: tuple[Digest, ...] = ()
    sums: str | None = None


def parse_fragment(url: str) -> Fragment:
    """Read the digests and the checksum list that a URL's fragment names.

    Parts are joined by &. `sums` takes all that follows it, since its URL may have a query. The errors quote
    nothing, because a password with a # in it ends up here.
    """
    text = url.strip().partition("#")[2]
    if _ANCHOR.fullmatch(text) and not _MEANT_AS_DIGEST.search(text):
        return Fragment()
    digests: list[Digest] = []
    parts = text.split("&")
    for index, part in enumerate(parts):
        key, _, value = part.partition("=")
        if (key := key.lower()) == "sums":
            return Fragment(tuple(digests), _sums_url("&".join([value, *parts[index + 1 :]])))
        if key not in ALGORITHMS:
            raise Invalid("The URL's fragment is not understood; write #sha256=HEX, #sha512=HEX or #sums=URL.")
        if not re.fullmatch(f"[0-9a-fA-F]{{{HEX_LENGTHS[key]}}}", value):
            raise Invalid(f"The {key} digest in the URL's fragment must be {HEX_LENGTHS[key]} hexadecimal digits.")
        digests.append(Digest(key, value.lower()))
    return Fragment(tuple(digests))


def _sums_url(text: str) -> str:
    if not re.search("[/?]", text) and re.search("%[23]F", text, re.IGNORECASE):  # escaped as a whole
        text = unquote(text)
    if not text.strip():
        raise Invalid("#sums= needs the URL of a checksum list.")
    if "#" in text or re.search("&(sha256|sha512|sums)=", text.partition("?")[0], re.IGNORECASE):
        raise Invalid("sums= must be the last part of the URL's fragment.")
    return text
