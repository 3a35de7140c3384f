"""The check for recorded http locations that the URL filter refuses. Glance filters a location only as it is added."""

import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies

from glance_core import Fetcher, PluginContext
from glance_core.errors import Invalid

_LOOKUPS_AT_ONCE = 32
_ANY_PUBLIC_ADDRESS = ["1.0.0.0"]


def refused_hosts(
    context: PluginContext, urls: Iterable[tuple[str, str]], *, has_proxy: bool
) -> Iterator[tuple[str, list[str], set[str]]]:
    """Yield each host that is refused, with the causes and the images. `urls` each follow their image's id.

    Names are resolved, but no host is contacted.
    """
    images: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # by host and origin
    for image_id, url in urls:
        with suppress(ValueError):
            if (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname:
                images[parts.hostname][f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"].add(image_id)
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        addresses = dict(zip(images, pool.map(_addresses, images), strict=True))

    def resolve(host: str) -> Sequence[str]:
        if found := addresses[host] if host in addresses else _addresses(host):
            return found
        if has_proxy or getproxies().keys() & {"http", "https"}:
            raise OSError  # Glance leaves the name to the proxy
        return _ANY_PUBLIC_ADDRESS  # Glance cannot reach it either, so only the name and the port are judged

    fetcher = Fetcher(context, resolve)
    for host, origins in sorted(images.items()):
        causes, affected = list[str](), set[str]()
        for origin, ids in sorted(origins.items()):
            # The filter stops at a refused port, and the address may need an option too.
            bare = f"{origin.partition(':')[0]}://{f'[{host}]' if ':' in host else host}"
            if found := [cause for url in (origin, bare) if (cause := _refusal(fetcher, url))]:
                causes += found
                affected |= ids
        if causes:
            yield host, list(dict.fromkeys(causes)), affected


def _refusal(fetcher: Fetcher, url: str) -> str | None:
    try:
        fetcher.check(url)
    except Invalid as error:
        return str(error)
    return None


def _addresses(host: str) -> list[str]:
    with suppress(OSError, ValueError):
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    return []
