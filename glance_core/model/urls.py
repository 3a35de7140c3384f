"""Showing URLs without the secrets that they may carry."""

import re
from collections.abc import Mapping
from typing import Any

_URL = re.compile(r"\s*([a-zA-Z][a-zA-Z0-9+.-]{0,30}://)(.*)", re.DOTALL)


def redacted(text: str) -> str:
    """Drop a URL's credentials and hide its query, which may be a signature. Other text stays as it is."""
    found = _URL.fullmatch(text)
    if not found:
        return text
    # Up to the last @ anywhere, because people do not escape the / ? and # in their passwords.
    credentials, _, rest = found[2].rpartition("@")
    if "?" in credentials:
        return f"{found[1]}***"  # the @ may be in the query
    return found[1] + re.sub(r"\?[^#]*", "?***", rest)


def without_s3_keys(url: str) -> str:
    """Older releases of Glance wrote the store's own keys into its locations. Nobody needs them from there."""
    scheme, separator, rest = url.partition("://")
    return scheme + separator + rest.rpartition("@")[2] if scheme in ("s3", "s3+http", "s3+https") else url


def redacted_document(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: redacted_document(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [redacted_document(value) for value in node]
    return redacted(node) if isinstance(node, str) else node
