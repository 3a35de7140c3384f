"""Showing URLs without the secrets that they may carry."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"\s*([a-zA-Z][a-zA-Z0-9+.-]{0,30}://)(.*)", re.DOTALL)
_SECRET = re.compile("(password|secret|token)$", re.IGNORECASE)
_SUMS = re.compile(r"([^#]*/[^#]*)(#(?:sha\d+=[0-9a-f]+&)*sums=)(.*)", re.DOTALL | re.IGNORECASE)


def redacted(text: str) -> str:
    """Drop a URL's credentials and hide its query, which may be a signature. Other text stays as it is."""
    found = _URL.fullmatch(text)
    if not found:
        return text
    if sums := _SUMS.fullmatch(found[2]):
        own, key, scheme, rest = sums[1], sums[2], *_scheme_and_rest(unquote(sums[3]))
        return found[1] + _without_secrets(own) + key + scheme + _without_secrets(rest)
    return found[1] + _without_secrets(found[2])


def _scheme_and_rest(reference: str) -> tuple[str, str]:
    found = _URL.fullmatch(reference)
    return (found[1], found[2]) if found else ("", reference)


def _without_secrets(text: str) -> str:
    # Up to the last @ anywhere, because people do not escape the / ? and # in their passwords.
    credentials, _, rest = text.rpartition("@")
    if "?" in credentials:
        return "***"  # the @ may be in the query
    return re.sub(r"\?[^#]*", "?***", rest)


def without_s3_keys(url: str) -> str:
    """Drop the store's own keys from an S3 location. Older releases of Glance wrote them there."""
    scheme, separator, rest = url.partition("://")
    return scheme + separator + rest.rpartition("@")[2] if scheme in ("s3", "s3+http", "s3+https") else url


def redacted_document(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: "***" if _SECRET.search(str(key)) else redacted_document(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [redacted_document(value) for value in node]
    return redacted(node) if isinstance(node, str) else node
