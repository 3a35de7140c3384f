"""The address of the client, which behind a proxy is not that of the connection."""

import ipaddress
import re
from wsgiref.types import WSGIEnvironment

from oslo_config import cfg

OPTS = [
    cfg.IntOpt(
        "proxy_hops",
        default=1,
        min=1,
        help="With [oslo_middleware] enable_proxy_headers_parsing: the proxies in a row before this server, each of "
        "which adds to X-Forwarded-For or Forwarded. The log takes the client's address from the outermost of them.",
    )
]

_FOR = re.compile(r"(?:^|;)\s*for=([^;]*)", re.IGNORECASE)
_WITH_PORT = re.compile(r"\[([^\]]*)\](?::[\w.-]+)?|([\d.]+):[\w.-]+")


def client_address(environ: WSGIEnvironment, proxy_hops: int) -> str | None:
    """Return the address that the outermost of so many proxies saw, or else that of the connection.

    A proxy appends to what the client sent, so only the last entries of its header can be believed.
    """
    peer: str | None = environ.get("REMOTE_ADDR") or None
    if not proxy_hops:
        return peer
    if listed := environ.get("HTTP_X_FORWARDED_FOR"):
        return _address_in(_outermost(listed, proxy_hops)) or peer
    found = _FOR.search(_outermost(environ.get("HTTP_FORWARDED", ""), proxy_hops))
    return (found and _address_in(found[1])) or peer


def _outermost(header: str, proxy_hops: int) -> str:
    return header.rsplit(",", proxy_hops)[-proxy_hops:][0]


def _address_in(node: str) -> str | None:
    text = node.strip().strip('"')
    if found := _WITH_PORT.fullmatch(text):
        text = found[1] or found[2] or ""
    try:
        return str(ipaddress.ip_address(text.partition("%")[0]))  # a zone may be any text
    except ValueError:
        return None
