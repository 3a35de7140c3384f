"""The `http` store: data that stays on someone's web server. It is read-only."""

import os
import re
from contextlib import closing, suppress

from oslo_config import cfg

from glance_core import Fetched, Fetcher, PluginContext, Transport
from glance_core.errors import DataNotFound, Invalid, StoreUnavailable, Unavailable
from glance_core.ports import Access, Read, Stat

OPTS = [
    cfg.StrOpt("https_ca_certificates_file", help="The CA bundle to verify servers with. It overrides https_insecure."),
    cfg.BoolOpt("https_insecure", default=False, help="Accept any certificate, unless a CA bundle is given."),
    cfg.DictOpt("http_proxy_information", default={}, secret=True, help="Proxies, as SCHEME:HOST:PORT pairs."),
]
HOW_TO_TRUST = "The operator can name its authority in https_ca_certificates_file, or set https_insecure."
_SKIP_STEP = 1 << 20
_FAILURES = (Invalid, Unavailable)  # not those by which a task is stopped, which say nothing of the data


class HttpStore:
    def __init__(self, context: PluginContext) -> None:
        options = context.options(OPTS)
        ca_file = options.https_ca_certificates_file
        if ca_file and not os.access(ca_file, os.R_OK):
            raise context.bad_option("https_ca_certificates_file", f"{ca_file} cannot be read")
        self._fetcher = context.shared(Fetcher)
        self._transport = Transport(
            ca_file=ca_file, verify=bool(ca_file) or not options.https_insecure, proxies=options.http_proxy_information
        )

    def owns(self, url: str, /) -> bool:
        return url.startswith(("http://", "https://"))

    def check_location(self, url: str, /) -> None:
        self._fetcher.check(url)

    def open(self, url: str, request: Read, /) -> "HttpReader":
        last = "" if not request.length else request.offset + request.length - 1
        headers = {"Range": f"bytes={request.offset}-{last}"} if request.offset or request.length else {}
        return HttpReader(self._get(url, headers), request)

    def stat(self, url: str, request: Access, /) -> Stat:
        with suppress(*_FAILURES), closing(self._fetcher.open(url, method="HEAD", transport=self._transport)) as head:
            if head.status == 200 and head.length is not None:
                return Stat(size=head.length)
        with closing(self._get(url, {})) as response:  # a signed URL is good for GET alone
            if response.length is None:
                raise StoreUnavailable(f"{response.host} does not tell the size of the data.")
            return Stat(size=response.length)

    def _get(self, url: str, headers: dict[str, str]) -> Fetched:
        try:
            response = self._fetcher.open(url, headers=headers, transport=self._transport)
            if response.status not in (404, 410) and not (headers and response.status == 206):
                response.require_ok()
        except _FAILURES as error:
            advice = f" {HOW_TO_TRUST}" if "certificate is not trusted" in str(error) else ""
            raise StoreUnavailable(f"{error}{advice}") from None
        if response.status in (404, 410):
            response.close()
            raise DataNotFound(f"{response.host} answered {response.status}: the data is not there.")
        return response


class HttpReader:
    """Reads one range of a response, even if the server ignores the range and sends everything."""

    def __init__(self, response: Fetched, request: Read) -> None:
        self._response, self.close = response, response.close
        self._left, self._to_skip, self.size = request.length, request.offset, response.length
        if response.status == 206:
            span = re.fullmatch(r"bytes (\d{1,19})-\d+/(\d{1,19}|\*)", response.headers.get("Content-Range", ""))
            if not span or int(span[1]) != request.offset:
                response.close()
                raise StoreUnavailable(f"{response.host} answered with another range than was asked for.")
            self._to_skip, self.size = 0, None if span[2] == "*" else int(span[2])

    def read(self, size: int, /) -> bytes:
        if self._left == 0:
            return b""
        try:
            while self._to_skip and (skipped := self._response.read(min(self._to_skip, _SKIP_STEP))):
                self._to_skip -= len(skipped)
            data = self._response.read(size if self._left is None else min(size, self._left))
        except _FAILURES as error:
            raise StoreUnavailable(str(error)) from None
        if self._left is not None:
            self._left -= len(data)
        return data
