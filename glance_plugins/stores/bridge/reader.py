"""A driver's iterator, as a reader of one range."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from glance_core import get_logger
from glance_core.errors import GlanceError, StoreUnavailable, one_line
from glance_core.ports import Read

if TYPE_CHECKING:
    from glance_plugins.stores.bridge.adapters.base import Adapter

LOG = get_logger(__name__)


class BridgeReader:
    def __init__(self, adapter: "Adapter", url: str, request: Read) -> None:
        self._failures, self._piece = adapter.failures, memoryview(b"")
        with self._failures("read the data"), ExitStack() as stack:
            self._chunks, self.size = stack.enter_context(adapter.opened(url, request))
            self._cleanup = stack.pop_all()
        rest = None if self.size is None else max(self.size - request.offset, 0)
        self._left = min((each for each in (rest, request.length) if each is not None), default=None)

    def read(self, size: int, /) -> bytes:
        if self._left == 0:
            return b""
        if not self._piece:
            with self._failures("read the data", may_be_missing=False):
                self._piece = memoryview(next(filter(None, self._chunks), b""))
        if not self._piece and self.size is not None:  # some drivers end quietly on an error
            raise StoreUnavailable(f"The store ended the data {self._left} bytes early.")
        size = size if self._left is None else min(size, self._left)
        data, self._piece = bytes(self._piece[:size]), self._piece[size:]
        if self._left is not None:
            self._left -= len(data)
        return data

    def close(self) -> None:
        try:
            with self._failures("close the data"):
                self._cleanup.close()
        except GlanceError as error:
            LOG.warning("%s", one_line(error))
