"""The adapter for drivers that derive from glance_store's http driver. The type `http` itself has a native plugin."""

from collections.abc import Iterator
from contextlib import contextmanager

from oslo_config import cfg
from requests.exceptions import SSLError

from glance_core.errors import StoreUnavailable
from glance_core.ports import Access, Read
from glance_plugins.stores.bridge.adapters.base import Adapter, Opened
from glance_plugins.stores.http import HOW_TO_TRUST

_AS_WRITTEN = [cfg.BoolOpt("https_insecure")]


class Http(Adapter):
    def start(self) -> None:
        """Have the driver verify certificates unless the config says not to. Its own default is to accept any."""
        sections = [self.context.section, *(["backend_defaults"] if self.backend else [])]
        written = (self.context.peek(_AS_WRITTEN, section).https_insecure for section in sections)
        is_insecure = next((each for each in written if each is not None), False)
        self.context.conf.set_override("https_insecure", is_insecure, self.context.section)
        super().start()

    @contextmanager
    def opened(self, url: str, request: Read) -> Iterator[Opened]:
        with _naming_tls_failures(), super().opened(url, request) as opened:
            yield opened

    def size(self, url: str, request: Access) -> int:
        with _naming_tls_failures():
            return super().size(url, request)


@contextmanager
def _naming_tls_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error.__context__, SSLError):
            raise StoreUnavailable(f"TLS failed, or the server's certificate is not trusted. {HOW_TO_TRUST}") from None
        raise
