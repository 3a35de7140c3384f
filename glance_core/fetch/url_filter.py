"""Where a user may send the service: `[import_filtering_opts]`, and the addresses that are never public."""

import socket
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from oslo_config import cfg, types
from urllib3.util import Url

from glance_core.errors import Invalid, quoted
from glance_core.runtime.context import PluginContext

SECTION = "import_filtering_opts"

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Sequence[str]]


def _list(name: str, default: list[Any], text: str, item: Any = None) -> cfg.Opt:
    return cfg.ListOpt(name, item_type=item or types.String(quotes=True), bounds=True, default=default, help=text)


OPTS = [
    _list("allowed_schemes", ["http", "https"], "If not empty, the only schemes that a URL may have."),
    _list("disallowed_schemes", [], "Schemes to refuse, if allowed_schemes is empty."),
    _list("allowed_hosts", [], "If not empty, the only hosts that a URL may name. They may have any address."),
    _list("disallowed_hosts", [], "Names and addresses to refuse, if allowed_hosts is empty."),
    _list("allowed_ports", [80, 443], "If not empty, the only ports that a URL may spell out.", types.Port()),
    _list("disallowed_ports", [], "Ports to refuse, if allowed_ports is empty.", types.Port()),
    _list("allowed_networks", [], "Private networks, in CIDR form, that URLs may lead to as they do to public ones."),
]

# IPv6 ranges whose last 32 bits are the IPv4 address that a packet reaches.
_CARRIES_IPV4 = [ip_network(text) for text in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "fec0::/10")]


class Unresolved(Invalid):
    """The name has no address, perhaps only for now."""


def system_resolver(host: str) -> Sequence[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class UrlFilter:
    def __init__(self, context: PluginContext, resolve: Resolver) -> None:
        self._resolve = resolve
        self._options = options = context.options(OPTS, SECTION)
        self._allowed_hosts = {_canonical(host) for host in options.allowed_hosts}
        self._disallowed_hosts = {_canonical(host) for host in options.disallowed_hosts}
        try:
            self._networks = [ip_network(text, strict=False) for text in options.allowed_networks]
        except ValueError as error:
            raise context.bad_option("allowed_networks", str(error), SECTION) from None

    def addresses(self, url: Url, *, allow_private: bool = False) -> list[str]:
        """Return the addresses that may be connected to for this URL, or raise `Invalid`."""
        options, host = self._options, _canonical(url.host or "")
        if url.scheme not in ("http", "https"):
            raise Invalid(f"The URL's scheme {quoted(url.scheme or '')} is not allowed; use http or https.")
        if not host:
            raise Invalid("The URL has no host.")
        _require("scheme", url.scheme, options.allowed_schemes, options.disallowed_schemes)
        _require("host", host, self._allowed_hosts, self._disallowed_hosts)
        if url.port is not None:
            _require("port", url.port, options.allowed_ports, options.disallowed_ports)
        try:
            found = [literal] if (literal := _literal(host)) else list(map(ip_address, self._resolve(host)))
        except (OSError, ValueError):
            raise Unresolved(f"The URL's host {quoted(host)} cannot be resolved.") from None
        usable = [each for each in found if host in self._allowed_hosts or self._admits(each, allow_private)]
        if not usable:
            is_blocked = any(str(_reached(each)) in self._disallowed_hosts for each in found)
            cause = (
                f"is blocked. An operator can remove it from [{SECTION}] disallowed_hosts"
                if is_blocked
                else f"is internal. An operator can add it to [{SECTION}] allowed_networks or allowed_hosts"
            )
            raise Invalid(f"The URL's host {quoted(host)} is not allowed: its address {cause}.")
        return list(dict.fromkeys(map(str, usable)))

    def _admits(self, address: Address, allow_private: bool) -> bool:
        address = _reached(address)
        if str(address) in self._disallowed_hosts:
            return False
        if any(address in network for network in self._networks):
            return True
        if address.is_loopback or address.is_link_local or address.is_multicast or address.is_unspecified:
            return False
        is_special = address.is_reserved or any(address in network for network in _NOT_PUBLIC)
        return allow_private or (address.is_global and not is_special)


def _require(part: str, value: str | int, allowed: Any, disallowed: Any) -> None:
    if value in allowed if allowed else value not in disallowed:
        return
    remedy = f"add it to [{SECTION}] allowed_{part}s" if allowed else f"remove it from [{SECTION}] disallowed_{part}s"
    shown = quoted(value) if isinstance(value, str) else value
    raise Invalid(f"The URL's {part} {shown} is not allowed. An operator can {remedy}.")


def _literal(host: str) -> Address | None:
    """Read an address in any spelling that the system would: 127.1, 0x7f000001, 2130706433, 0177.0.0.1."""
    try:
        return IPv6Address(host.partition("%")[0]) if ":" in host else IPv4Address(socket.inet_aton(host))
    except (OSError, ValueError):
        return None


def _canonical(host: str) -> str:
    host = host.strip("[]").rstrip(".").lower()
    return str(_literal(host) or host)


def _reached(address: Address) -> Address:
    if isinstance(address, IPv4Address):
        return address
    if any(address in network for network in _CARRIES_IPV4) and int(address) > 1:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or (address.teredo[1] if address.teredo else address)
